"""`replay`: a page that steps through the forward pass and then the backward sweep."""

import html
import json
import os
from pathlib import Path
from string import Template
from typing import Any

from micrograd_bp.engine import Value, ops
from micrograd_bp.engine.op import quietly
from micrograd_bp.engine.paths import require_no_blocks
from micrograd_bp.engine.sweep import gradients_of, sweep
from micrograd_bp.engine.value import CONSTANT, NO_GRADIENT
from micrograd_bp.text import bracketed, formula, number, op_name, printable
from micrograd_bp.text.labels import distinct_names
from micrograd_bp.viz.figure import Figure
from micrograd_bp.viz.graph import Painter, choose_scene
from micrograd_bp.viz.scene import Graph


class Replay:
    """One HTML file that needs neither a server nor a network."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> Path:
        path = Path(path)
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"cannot save {path.name!r}: a replay is .html; mg.draw makes images")
        path.write_text(self.html, encoding="utf-8")
        return path

    def _repr_html_(self) -> str:
        frame = 'title="Replay" sandbox="allow-scripts" style="width:100%;height:620px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def replay(output: Value, rankdir: str = "LR", *, precision: int = 4) -> Replay:
    """Replay one backward pass from `output`, whether or not `backward` has been called."""
    if not isinstance(output, Value):
        raise TypeError(f"replay needs one mg.Value, got {type(output).__name__}")
    with quietly():
        director = _Director(output, precision)
        svg = Figure(director.digraph(rankdir)).svg
        steps = json.dumps(director.forward_steps() + director.backward_steps())
    page, css, *scripts = (
        Path(__file__).with_name(f"replay{ending}").read_text(encoding="utf-8")
        for ending in (".html", ".css", ".js", "_view.js")
    )
    svg, steps = svg[svg.index("<svg") :], steps.replace("<", "\\u003c")
    return Replay(
        Template(page).substitute(css=css, script="\n".join(scripts), svg=svg, steps=steps)
    )


class _Director(Painter):
    """Paints the finished pass, and lists what each step on the way there changes."""

    def __init__(self, output: Value, precision: int) -> None:
        graph = Graph(output)
        require_no_blocks(graph.nodes)
        _, scene = choose_scene(graph, collapse=None, fold=False)
        self.output, self.gradients = output, gradients_of(output)
        super().__init__(graph, scene, precision)
        self.untaken = set(graph.nodes).difference(self.gradients)
        self.labels = distinct_names(graph.nodes)
        self.min_width = 84 + 7 * precision  # room for any running sum
        self.ids = {box.nodes[0]: box.id for box in scene.boxes}
        self.edges = {(link.user, link.index): f"e{i}" for i, link in enumerate(scene.links)}

    def gradient(self, node: Value) -> float:
        return self.gradients.get(node, NO_GRADIENT)  # type: ignore[no-any-return]

    def name(self, node: Value) -> str:
        return printable(self.labels.get(node) or self.shown(node.data))

    def shown(self, x: float) -> str:
        return bracketed(number(x, self.digits))

    def step(self, phase: str, node: Value, lines: list[str], grads: Any = ()) -> dict[str, Any]:
        edges = [self.edges[node, i] for i in range(len(node.operands))]
        grads = {self.ids[operand]: number(total, self.digits) for operand, total in grads}
        return {
            "phase": phase,
            "node": self.ids[node],
            "operands": [self.ids[operand] for operand in dict.fromkeys(_as_read(node))],
            "edges": edges,
            "lines": lines,
            "grads": grads,
        }

    def forward_steps(self) -> list[dict[str, Any]]:
        steps: list[dict[str, Any]] = []
        for node in self.graph.nodes:
            if node._rule is not CONSTANT:
                operands = list(map(self.name, node.operands)), list(map(self.shown, node._inputs))
                work = [formula(printable(op_name(node)), each, "×") for each in operands if each]
                sides = [self.name(node), *dict.fromkeys(work), self.value(node)]
                steps.append(self.step("Forward", node, [" = ".join(sides)]))
        return steps

    def backward_steps(self) -> list[dict[str, Any]]:
        so_far = {self.output: 1.0}
        start = "The output's gradient with respect to itself is 1."
        steps: list[dict[str, Any]] = [
            self.step("Backward", self.output, [start], so_far.items())
            | {"edges": [], "operands": []}
        ]
        for node in reversed([node for node in self.graph.nodes if node.op]):
            lines = self.arithmetic(node, so_far)
            sweep([node], so_far)
            reached = [
                (o, so_far[o]) for o in node.operands if o in so_far and o._rule is not CONSTANT
            ]
            steps.append(self.step("Backward", node, lines, reached))
        leaves = [node for node in self.graph.nodes if not node.op and node._rule is not CONSTANT]
        totals = [
            f"grad of {self.name(v)} = {number(so_far.get(v, 0), self.digits)}" for v in leaves
        ]
        return [*steps, steps[0] | {"phase": "Done", "node": None, "lines": totals}]

    def arithmetic(self, node: Value, so_far: dict[Value, float]) -> list[str]:
        if node not in so_far:
            return ["This branch was not taken, so it passes nothing back."]
        upstream, lines, sums = so_far[node], [], {o: so_far.get(o) for o in node.operands}
        for operand, partial in zip(node.operands, self.partials(node)):
            if operand._rule is CONSTANT:
                continue
            line, before = f"to {self.name(operand)}: not taken", sums[operand]
            if partial is not None:
                share = upstream * partial
                total = sums[operand] = share if before is None else before + share
                line = (
                    f"to {self.name(operand)}: upstream {self.shown(upstream)} × local "
                    f"{self.shown(partial)} = {number(share, self.digits)}"
                )
                if before is not None:
                    line += (
                        f";  paths meet: {self.shown(before)} + {self.shown(share)} = "
                        f"{number(total, self.digits)}"
                    )
            lines.append(line)
        return lines


def _as_read(node: Value) -> list[Value]:
    """The operands in the order of the formula, in which each weight is beside its input."""
    half = len(node.operands) // 2 * (node.op is ops.dot)
    pairs = zip(node.operands[:half], node.operands[half:])
    return [*(operand for pair in pairs for operand in pair), *node.operands[2 * half :]]
