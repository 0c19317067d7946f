"""As a browser lays it out, no text meets other text or an edge, or leaves its box."""

import re

import numpy as np
import pytest

import micrograd_bp as mg
from helpers import ROOT

FAULTS = """() => {
  const svg = document.querySelector("svg"), faults = [];
  const rect = (part) => part.getBoundingClientRect();
  const meet = (a, b, by) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > by
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > by;
  const holds = (a, b, room) => b.left - a.left >= room && a.right - b.right >= room
    && b.top - a.top >= -1 && a.bottom - b.bottom >= -1;
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent.trim());
  const lines = [...svg.querySelectorAll(".edge path")].map((path) =>
    Array.from({ length: path.getTotalLength() / 2 }, (_, i) =>
      path.getPointAtLength(2 * i).matrixTransform(path.getScreenCTM())));
  const crossing = (r) => lines.filter((line) =>
    line.some(({ x, y }) => r.left < x && x < r.right && r.top + 2 < y && y < r.bottom - 2)).length;
  const rects = texts.map(rect);
  texts.forEach((text, i) => {
    const said = text.textContent, r = rects[i], parent = text.parentNode;
    rects.slice(0, i).forEach((other, j) => {
      if (meet(r, other, 1.5)) faults.push(`${said} covers ${texts[j].textContent}`);
    });
    if (!holds(rect(svg), r, 0)) faults.push(`${said} leaves the picture`);
    const unit = parent.querySelector(":scope > ellipse");
    const card = parent.id.match(/^n\\d/) && parent.querySelector(":scope > polygon:last-of-type");
    if ((unit || card) && !holds(rect(unit || card), r, 5)) faults.push(`${said} lacks room`);
    // A weight's label has a white patch, and sits on its own edge.
    const patch = !card && parent.querySelector(".node > polygon[fill='#ffffff']");
    const isWeight = patch && parent.textContent.trim().startsWith("w");
    if (crossing(isWeight ? rect(patch) : r) > isWeight) faults.push(`an edge crosses ${said}`);
  });
  return faults;
}"""


def faults(page, svg):
    page.set_content(svg[svg.index("<svg") :])
    return page.evaluate(FAULTS)


def test_the_measure_sees_a_fault(new_page):
    figure = mg.draw_network(mg.nn.MLP(2, [2], seed=0))
    for name in "ab":
        figure.dot.node(name, "a stray label", pos="105,0")
    assert {"an edge crosses a stray label", "a stray label covers a stray label"} <= set(
        faults(new_page(), figure.svg)
    )


def test_the_gallery(new_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = new_page(), {}
    text = "".join(
        (ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/gallery.md")
    )
    for k, block in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)):
        (cell := tmp_path / f"cell{k}.py").write_text(block, encoding="utf-8")
        exec(compile(block, cell, "exec"), names)
    found = {
        path.name: faults(page, path.read_text(encoding="utf-8")) for path in tmp_path.glob("*.svg")
    }
    assert len(found) >= 8 and found == {name: [] for name in found}


@pytest.mark.parametrize(
    "sizes",
    [(1, 1), (2, 1, 2), (2, 3, 1), (3, 3, 3), (3, 2, 3, 2), (4, 5, 3), (6, 6, 1), (40, 7, 12)],
    ids=str,
)
def test_networks(new_page, sizes):
    page, model, rng = new_page(), mg.nn.MLP(sizes[0], sizes[1:], seed=1), np.random.default_rng(0)
    x, t = 30 * rng.normal(size=sizes[0]), np.eye(sizes[-1])[sizes[-1] // 2]
    names = [
        [f"{word}{i}" for i in range(n)]
        for word, n in zip(["petal width ", "权重", "h", "o"], sizes)
    ]
    for figure in [
        mg.draw_network(model),
        mg.draw_network(model, x, t, lr=0.5, precision=7),
        mg.draw_network(model, x, t, names=names, blanks=True, language="zh"),
    ]:
        assert faults(page, figure.svg) == []


@pytest.mark.parametrize("rankdir", ["LR", "TB"])
@pytest.mark.parametrize("sizes", [(2, 3, 2), (3, 2, 1)], ids=str)
def test_graphs(new_page, sizes, rankdir):
    model = mg.nn.MLP(sizes[0], sizes[1:], seed=0)
    error = mg.nn.squared_error(model([0.3] * sizes[0]), [1] * sizes[-1])
    error.label = "A WIDE NAME, 权重权重"
    error.backward()
    assert faults(new_page(), mg.draw(error, rankdir).svg) == []
