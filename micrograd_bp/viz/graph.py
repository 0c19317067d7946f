"""`draw`: a graph with each node's value and gradient, and each edge's local derivative."""

import math
from collections import Counter
from functools import cache
from typing import Any

from micrograd_bp.engine import Value, ops
from micrograd_bp.engine.blocks.block import Block, Result
from micrograd_bp.engine.op import quietly
from micrograd_bp.engine.paths import downstream, recorded
from micrograd_bp.engine.value import CONSTANT, NO_GRADIENT
from micrograd_bp.nn.data import require_count
from micrograd_bp.text import number, op_name
from micrograd_bp.text.labels import layer_labels
from micrograd_bp.viz import style
from micrograd_bp.viz.figure import Figure
from micrograd_bp.viz.grouping import GROUPINGS
from micrograd_bp.viz.scene import MAX_BOXES, MAX_LINKS, MAX_SPAN, Box, Graph, Link, Scene
from micrograd_bp.viz.typeset import table, words

FOLD_FROM = 60  # nodes; also the most boxes that still make a summary


def draw(
    outputs: Any,
    rankdir: str = "LR",
    *,
    precision: int = 4,
    wrt: Value | None = None,
    collapse: str | None = "auto",
    fold_constants: bool | None = None,
) -> Figure:
    """Draw the graph behind a Value, or behind a list of them. The class may be your own.

    `precision` is in significant digits. `wrt` highlights the paths from one node to the
    output. `collapse` gives a box to each "neuron", "layer" or "sample"; "auto" does so only
    for a graph too big to draw whole, and None never. `fold_constants` writes constants into
    the nodes that use them, by default in graphs of over 60 nodes.
    """
    if collapse not in (None, "auto", *GROUPINGS):
        raise ValueError(f"collapse must be {', '.join(GROUPINGS)}, auto or None, got {collapse!r}")
    graph = Graph(outputs)
    fold = len(graph.nodes) > FOLD_FROM if fold_constants is None else fold_constants
    grouping, scene = choose_scene(graph, collapse, fold)
    return Figure(Painter(graph, scene, precision, wrt, grouping, fold).digraph(rankdir))


def choose_scene(graph: Graph, collapse: str | None, fold: bool) -> tuple[str | None, Scene]:
    groupings: list[str | None] = [None, "neuron", "layer"] if collapse == "auto" else [collapse]
    if len(graph.nodes) > 3 * MAX_BOXES:  # the finer views could not fit, so do not build them
        groupings = ["layer"] if collapse == "auto" else [collapse] if collapse else []
    for grouping in groupings:
        if grouping:
            scene = graph.scene(GROUPINGS[grouping](graph), fold_constants=True)
        else:
            scene = graph.scene({}, fold)
        is_readable = grouping in (None, collapse) or len(scene.boxes) <= FOLD_FROM
        if is_readable and scene.fits:
            return grouping, scene
    raise ValueError(
        f"a graph of {len(graph.nodes):,} nodes is too big to draw this way: the limit is "
        f"{MAX_BOXES:,} boxes and {MAX_LINKS:,} edges, which cross {MAX_SPAN:,} columns in all. "
        "Draw one sample or a part of it, or try mg.draw(..., collapse='layer') or mg.draw_network"
    )


class Painter:
    """Turns a scene into Graphviz nodes and edges."""

    min_width = 0  # of a box, in points

    def __init__(
        self,
        graph: Graph,
        scene: Scene,
        precision: int,
        wrt: Value | None = None,
        grouping: str | None = None,
        folded: bool = False,
    ) -> None:
        self.graph, self.scene, self.grouping, self.folded = (
            graph,
            scene,
            grouping,
            folded or grouping,
        )
        self.digits = require_count(precision, "precision")
        self.lit = None if wrt is None else downstream(graph.copies.get(id(wrt), wrt), graph.nodes)
        self.recorded = {} if grouping in ("layer", "sample") else recorded(graph.nodes)
        self.untaken = set() if grouping in ("layer", "sample") else graph.untaken()
        sizes = (abs(self.gradient(node)) for box in scene.boxes for node in box.nodes)
        self.largest = max(filter(math.isfinite, sizes), default=0.0)
        self.fan_out = Counter(link.source for link in scene.links)
        self.labels = {} if grouping in ("layer", "sample") else layer_labels(graph.nodes)
        self.is_large = scene.span > 300
        self.partials = cache(lambda node: node._rule.partials(*node._inputs))

    def gradient(self, node: Value) -> float:
        return NO_GRADIENT if isinstance(node._rule, Block) else node._gradient

    def digraph(self, rankdir: str) -> Any:
        gap = "0.8" if self.grouping == "neuron" else "0.3"  # edge labels make their own room
        dot = style.new_digraph(rankdir, nodesep="0.22", ranksep=gap, label=self.legend())
        if self.is_large:  # the search for the best layout would take minutes
            dot.attr(nslimit="0.2", nslimit1="2", mclimit="0.05", splines="line")
        for box in self.scene.boxes:
            dot.node(box.id, self.card(box), id=box.id)
        with quietly():
            for i, link in enumerate(self.scene.links):
                dot.edge(link.source.id, link.target.id, id=f"e{i}", **self.edge(link))
        return dot

    def is_dimmed(self, box: Box) -> bool:
        return self.lit is not None and self.lit.isdisjoint(box.nodes)

    def card(self, box: Box) -> str:
        last = box.nodes[-1]
        if box.title:
            rows = self.summary_rows(box)
        elif last._rule is CONSTANT:
            return style.card([style.cell(self.value(last))], style.LINE)
        elif isinstance(last._rule, Block):
            rows = [("<i>many results</i>", "#FFFFFF")]
        else:
            rows = self.node_rows(box)
        rows.insert(0, (self.heading(box), style.ROLE_FILL[_role(last)]))
        if self.is_dimmed(box):
            rows = [
                (style.coloured(text, style.LINE), style.tint(fill, 0.3)) for text, fill in rows
            ]
        cells = [style.cell(*row, least=self.min_width) for row in rows]
        if self.lit is None:
            return style.card(cells)
        return style.card(cells, *((style.FADED, 1) if self.is_dimmed(box) else (style.INK, 2)))

    def heading(self, box: Box) -> str:
        last = box.nodes[-1]
        name, operation = (
            box.title or self.labels.get(last, last.label),
            "" if box.title else op_name(last),
        )
        if self.folded and not box.title and any(o._rule is CONSTANT for o in last.operands):
            parts = [self.value(o) if o._rule is CONSTANT else "" for o in last.operands]
            is_infix = len(parts) == 2 and not operation.isidentifier()
            listed = ", ".join(part or "·" for part in parts[:4]) + ", …" * (len(parts) > 4)
            operation = (
                f" {operation} ".join(parts).strip() if is_infix else f"{operation}({listed})"
            )
        if not (name and operation):
            return (
                f"<b>{style.escape(name)}</b>" if name else style.escape(operation) or _role(last)
            )
        colour = style.LINE if self.is_dimmed(box) else style.INK
        return table([words(name, 13, colour, "b", pad=12) + words(operation, 13, colour, pad=10)])

    def value(self, node: Value) -> str:
        numbers = self.recorded.get(node) or [node.data]
        shown = [number(x, self.digits) for x in numbers[:3]]
        return ", then ".join(shown) + ", …" * (len(numbers) > 3)

    def node_rows(self, box: Box) -> list[tuple[str, str]]:
        """A box with one node, or with a neuron's net input and output."""
        first, last = box.nodes[0], box.nodes[-1]
        rows = [(f"net {self.value(first)}", "#FFFFFF")] if first is not last else []
        is_neuron = self.grouping == "neuron" and first.op is ops.dot
        name = "δ" if is_neuron else "grad"
        return [*rows, (f"value {self.value(last)}", "#FFFFFF"), self.gradient_row(first, name)]

    def gradient_row(self, node: Value, name: str) -> tuple[str, str]:
        gradient = self.gradient(node)
        if gradient is NO_GRADIENT:
            state = "0, not taken" if node in self.untaken else "not computed"
            return f"<i>{name} {state}</i>", "#FFFFFF"
        fill = style.sign_fill(gradient, self.largest)
        return f"{name} {number(gradient, self.digits)}", fill

    def summary_rows(self, box: Box) -> list[tuple[str, str]]:
        counts = Counter(op_name(node) or _role(node) for node in box.nodes)
        kinds = [f"{style.escape(kind)} ({count:,})" for kind, count in counts.most_common(4)]
        rows = [("<br/>".join(kinds + ["…"] * (len(counts) > 4)), "#FFFFFF")]
        sizes = [abs(g) for g in map(self.gradient, box.nodes) if g is not NO_GRADIENT]
        if not sizes:
            return [*rows, ("<i>grad not computed</i>", "#FFFFFF")]
        mean = sum(sizes) / len(sizes)
        fill = style.tint(style.MUTED, 0.6 * style.strength(mean, self.largest))
        return [*rows, (f"mean |grad| {number(mean, 2)}", fill)]

    def edge(self, link: Link) -> dict[str, str]:
        dimmed = self.is_dimmed(link.source) or self.is_dimmed(link.target)
        look = {"color": style.FADED, "fontcolor": style.LINE} if dimmed else {}
        look["weight"] = "4" if link.source.nodes[0].op else "1"  # keeps the main line straight
        if self.grouping:
            return look | ({"label": f" {link.count:,} edges "} if link.count > 1 else {})
        if link.source.nodes[0]._rule is CONSTANT or self.graph.copies:
            return look
        if isinstance(link.user._rule, Block | Result):  # no one number is its derivative
            return look
        partial = self.partials(link.user)[link.index]
        if partial is None:
            return {"label": " not taken ", "style": "dashed", "fontcolor": style.MUTED} | look
        flow = self.gradient(link.user) * partial
        width = 0.7 + 2.3 * style.strength(flow, self.largest) ** 2
        label = f" {number(partial, self.digits)} "
        if link.user.op is ops.dot and self.fan_out[link.source] > 1 and not self.is_large:
            look["minlen"] = "2"  # a column of their own, clear of the weights
        return {"label": label, "color": style.sign_colour(flow), "penwidth": f"{width:.2f}"} | look

    def legend(self) -> str:
        roles = {_role(box.nodes[-1]) for box in self.scene.boxes}
        swatches = {role: fill for role, fill in style.ROLE_FILL.items() if role in roles}
        notes = ["" if self.graph.copies else "On each edge: the local derivative."]
        if self.largest:
            swatches["grad &gt; 0"] = style.tint(style.POSITIVE, 0.5)
            swatches["grad &lt; 0"] = style.tint(style.NEGATIVE, 0.5)
            notes[0] += f" Paler{' and thinner' * (not self.graph.copies)}: a smaller gradient."
        if self.grouping:
            hidden = len(self.graph.nodes) - sum(len(box.nodes) for box in self.scene.boxes)
            kinds = "parameters and constants" if self.grouping == "neuron" else "constants"
            notes = [
                f"{len(self.graph.nodes):,} nodes, collapsed by {self.grouping}. Left out: "
                f"{hidden:,} {kinds}, the local derivatives, and all detail inside a box."
            ]
        return style.legend(swatches, list(filter(None, notes)))


def _role(node: Value) -> str:
    return "result" if node.op else node._rule.name
