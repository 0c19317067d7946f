"use strict";
const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("steps").textContent);
const slider = byId("slider");
const svg = document.querySelector("svg");

// The picture arrives finished. A box's last two lines are its value and its gradient.
const gradients = new Map();
for (const { node } of steps.filter((step) => step.phase === "Forward")) {
  const [value, text] = [...byId(node).querySelectorAll("text")].slice(-2);
  const cell = text.previousElementSibling;
  const box = cell.getBBox();
  value.classList.add("value");
  cell.classList.add("grad-cell");
  text.setAttribute("x", box.x + box.width / 2);
  text.setAttribute("text-anchor", "middle");
  gradients.set(node, { text, final: text.textContent });
}

function show(wanted) {
  const index = Math.max(0, Math.min(steps.length - 1, wanted));
  const step = steps[index];
  const past = steps.slice(0, index + 1);
  const parts = (some) => new Set(some.flatMap((each) => [each.node, ...each.edges]));
  const pending = parts(steps.slice(index + 1).filter((each) => each.phase === "Forward"));
  const swept = parts(past.filter((each) => each.phase === "Backward"));
  const current = parts([step]);
  const sums = Object.assign({}, ...past.map((each) => each.grads));
  const done = step.phase === "Done";

  for (const part of svg.querySelectorAll(".node, .edge")) {
    part.classList.toggle("pending", pending.has(part.id));
    part.classList.toggle("unswept", !done && !swept.has(part.id));
    part.classList.toggle("current", current.has(part.id));
  }
  for (const [id, { text, final }] of gradients) {
    text.textContent = done ? final : `grad ${sums[id] ?? "?"}`;
  }
  slider.value = index;
  byId("position").textContent = `${step.phase}  ${index + 1} / ${steps.length}`;
  byId("arithmetic").textContent = step.lines.join("\n");
}

const move = (by) => show(slider.valueAsNumber + by);
slider.max = steps.length - 1;
slider.oninput = () => move(0);
byId("back").onclick = () => move(-1);
byId("next").onclick = () => move(1);
document.onkeydown = (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (by && !event.altKey && !event.metaKey) {
    event.preventDefault();
    move(by);
  }
};

const whole = svg.getAttribute("viewBox");
const view = svg.viewBox.baseVal;
byId("fit").onclick = () => svg.setAttribute("viewBox", whole);
svg.onpointermove = (event) => {
  if (event.buttons) {
    const scale = svg.getScreenCTM().a;
    view.x -= event.movementX / scale;
    view.y -= event.movementY / scale;
  }
};
svg.onwheel = (event) => {
  event.preventDefault();
  const factor = event.deltaY > 0 ? 1.15 : 1 / 1.15;
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  view.x = at.x - (at.x - view.x) * factor;
  view.y = at.y - (at.y - view.y) * factor;
  view.width *= factor;
  view.height *= factor;
};

show(0);
