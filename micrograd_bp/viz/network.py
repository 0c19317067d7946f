"""`draw_network`: the textbook diagram, with units in columns."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from micrograd_bp import nn
from micrograd_bp.nn.data import require_count
from micrograd_bp.nn.losses import Loss, as_loss
from micrograd_bp.nn.sample import one_sample, require_plain_mlp, run_sample, sign_factor
from micrograd_bp.text import decimals
from micrograd_bp.viz import style
from micrograd_bp.viz.figure import Figure

MAX_UNITS = 6  # a wider layer shows three, a count, and its last two
MAX_LABELLED_FAN = 4  # edges carry numbers where one of their two layers is this narrow
LINE = 17  # points, as are all lengths here


def draw_network(
    model: nn.MLP,
    x: Any = None,
    t: Any = None,
    *,
    loss: Loss | str = nn.squared_error,
    sign: str = "gradient",
    precision: int = 4,
    lr: float | None = None,
) -> Figure:
    """Draw an MLP: bare, with the forward pass of `x`, or with the δs for targets `t` too.

    `precision` is in decimals. With `lr`, weights and biases also show where a step takes them.
    """
    model = require_plain_mlp(model, "draw_network")
    if x is None and t is not None:
        raise ValueError("targets need inputs: give x as well as t")
    return Figure(_Diagram(model, x, t, as_loss(loss), sign, precision, lr).paint())


def _shown(size: int) -> Sequence[int | None]:
    return range(size) if size <= MAX_UNITS else [0, 1, 2, None, size - 2, size - 1]


class _Diagram:
    def __init__(
        self, model: nn.MLP, x: Any, t: Any, loss: Loss, sign: str, places: int, lr: float | None
    ) -> None:
        self.model, self.factor, self.lr = model, sign_factor(sign), lr
        self.places = require_count(places, "precision", least=0)
        self.x: list[float] | None = None
        self.t: list[float] | None = None
        if x is not None:
            self.x, self.t = one_sample(model, x, t)
        self.sample = None if self.x is None else run_sample(model, self.x, self.t, loss)
        self.sizes = [model.n_inputs, *model.sizes]
        self.columns = [_shown(size) for size in self.sizes]
        fans = [min(len(a), len(b)) for a, b in zip(self.columns, self.columns[1:])]
        self.fans = [fan if fan <= MAX_LABELLED_FAN else 0 for fan in fans]

        # Labels sit 1/(fan + 1) of the way along their edges, where these are evenly spaced.
        self.unit_width, label_width = 78 + 8 * self.places, 76 + 7 * self.places
        unit_height = 25 * len(self.unit_rows(len(self.sizes) - 1, 0)) + 40
        label_height = LINE * len(self.weight_lines(model.layers[0].neurons[0].w[0], "w")) + 4
        self.pitch = max(unit_height, (max(self.fans) + 1) * max(label_height, 44))
        self.gaps = [max(240, (fan + 1) * (label_width / 2 + 14)) for fan in self.fans]
        self.dot = style.new_digraph("LR", layout="nop", splines="line", outputorder="edgesfirst")

    def paint(self) -> Any:
        for n, column in enumerate(self.columns):
            top = self.pitch * (max(map(len, self.columns)) - 0.1) / 2 + 1.5 * LINE
            self.put(f"title{n}", f"<{self.title(n)}>", self.place(n, 0)[0], top)
            for row, unit in enumerate(column):
                more = f"<⋮<br/>{self.sizes[n] - len(column) + 1:,} more>"
                self.put(
                    f"u{n}_{row}", more if unit is None else self.card(n, unit), *self.place(n, row)
                )
            if n:
                self.paint_weights(n)
        self.dot.attr(label=self.legend())
        return self.dot

    def place(self, n: int, row: int) -> tuple[float, float]:
        middle = (len(self.columns[n]) - 1) / 2
        return sum(self.gaps[:n]) + n * self.unit_width, (middle - row) * self.pitch

    def put(self, name: str, label: str, x: float, y: float) -> None:
        self.dot.node(name, label, pos=f"{x:.1f},{y:.1f}")

    def title(self, n: int) -> str:
        if not n:
            return f"<b>inputs</b><br/>{self.sizes[0]:,}"
        activation = self.model.layers[n - 1].activation
        name = getattr(activation, "name", getattr(activation, "__name__", activation))
        return f"<b>layer {n}</b><br/>{self.sizes[n]:,} × {style.escape(name, 30)}"

    def number(self, x: float) -> str:
        return decimals(x, self.places)

    def weight_lines(self, weight: Any, name: str) -> list[str]:
        lines = [f"{name} {self.number(weight.data)}"]
        if self.sample and self.t:
            gradient = self.sample.gradient(weight)
            lines += [f"grad {self.number(gradient)}"] if name != "b" else []  # a bias's is ±δ
            if self.lr is not None:
                lines.append(f"new {name[0]} {self.number(weight.data - self.lr * gradient)}")
        return lines

    def unit_rows(self, n: int, unit: int) -> list[tuple[str, str]]:
        white = "#FFFFFF"
        if not n:
            return [(self.number(self.x[unit]), white)] if self.x else []
        bias = self.model.layers[n - 1].neurons[unit].b
        lines = [] if bias is None else self.weight_lines(bias, "b")
        if self.sample:
            lines.append(f"net {self.number(self.sample.nets[n - 1][unit].data)}")
            lines.append(f"output {self.number(self.sample.outputs[n - 1][unit].data)}")
        rows = [(line, white) for line in lines]
        if self.sample and self.t:
            if n == len(self.sizes) - 1:
                rows.append((f"target {self.number(self.t[unit])}", white))
            delta = self.factor * self.sample.gradient(self.sample.nets[n - 1][unit])
            largest = max(abs(self.sample.gradient(z)) for nets in self.sample.nets for z in nets)
            rows.append((f"δ {self.number(delta)}", style.sign_fill(delta, largest)))
        return rows

    def card(self, n: int, unit: int) -> str:
        name, role = (f"o{n}", "result") if n else ("x", "input")
        rows = [(f"<b>{name}[{unit + 1}]</b>", style.ROLE_FILL[role]), *self.unit_rows(n, unit)]
        return style.card([style.cell(*row, f'width="{self.unit_width}"') for row in rows])

    def paint_weights(self, n: int) -> None:
        neurons, fan = self.model.layers[n - 1].neurons, self.fans[n - 1]
        pairs = product(enumerate(self.columns[n - 1]), enumerate(self.columns[n]))
        weights = {
            (i, j, f"w{n}[{p + 1},{q + 1}]"): neurons[q].w[p]
            for (i, p), (j, q) in pairs
            if p is not None and q is not None
        }
        largest = max(abs(weight.data) for weight in weights.values()) or 1.0
        for (i, j, name), weight in weights.items():
            colour, lines = style.sign_colour(weight.data), self.weight_lines(weight, name)
            self.dot.edge(
                f"u{n - 1}_{i}:e",
                f"u{n}_{j}:w",
                color=colour + "B0",
                penwidth=f"{0.5 + 3.5 * min(1, abs(weight.data) / largest):.2f}",
                arrowhead="none",
                tooltip=", ".join(lines),
            )
            if fan:
                along = 1 / (fan + 1) if len(self.columns[n]) == fan else fan / (fan + 1)
                (left, start), (_, end) = self.place(n - 1, i), self.place(n, j)
                x = left + self.unit_width / 2 + along * self.gaps[n - 1]
                text = f'<font point-size="12">{"<br/>".join(lines)}</font>'
                label = style.card([style.cell(text, attributes='cellpadding="2"')], colour)
                self.put(f"w{n}_{i}_{j}", label, x, start + along * (end - start))

    def legend(self) -> str:
        notes = ["An edge's width is its weight's size, within its layer."]
        if self.sample and self.sample.error is not None:
            delta = "δ = ∂E/∂net" if self.factor > 0 else "δ = −∂E/∂net"
            notes.insert(0, f"E = {self.number(self.sample.error.data)},  {delta},  grad = ∂E/∂w")
        if not all(self.fans):
            notes.append("Between wide layers, point at an edge in the SVG to see its numbers.")
        signs = {"positive": style.POSITIVE, "negative": style.NEGATIVE}
        return style.legend({name: style.tint(c, 0.5) for name, c in signs.items()}, notes)
