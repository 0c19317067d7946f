"""∂y/∂w for any graph, as a sum over paths or, with too many of them, node by node."""

import math
import re
from collections import Counter, defaultdict
from itertools import count

from micrograd_bp.engine import Value, topological_order
from micrograd_bp.engine.op import quietly
from micrograd_bp.engine.paths import downstream, recorded, require_no_blocks
from micrograd_bp.engine.sweep import gradients_of
from micrograd_bp.engine.value import CONSTANT
from micrograd_bp.explaining import latex
from micrograd_bp.explaining.worksheet import Worksheet
from micrograd_bp.text import MAX_TERMS, bracketed, decimals, formula, given, joined, op_name
from micrograd_bp.text.labels import layer_labels
from micrograd_bp.text.notation import Symbol

MAX_PATH_LENGTH = 12
MAX_NODES = 400  # with more, the account leaves out its middle
_PLAIN_NAME = re.compile(r"([A-Za-z]{1,12})([0-9]{0,3})(?:\[([0-9]+(?:,[0-9]+)?)\])?")


def explain_chain_rule(output: Value, wrt: Value, places: int, sheet: Worksheet) -> Worksheet:
    with quietly():
        return _ChainRule(output, wrt, places, sheet).write()


class _ChainRule:
    def __init__(self, output: Value, wrt: Value, places: int, sheet: Worksheet) -> None:
        self.output, self.wrt, self.places, self.sheet = output, wrt, places, sheet
        order = topological_order(output)
        reached = downstream(wrt, order)
        require_no_blocks([node for node in order if node in reached])
        self.numbers, self.gradients = recorded(order), gradients_of(output)
        self.nodes = [node for node in order if node in reached and node in self.gradients]
        # Each node's users on the way to the output, with the local derivative of each edge
        self.users: dict[Value, list[tuple[Value, float]]] = defaultdict(list)
        for user in self.nodes:
            partials = user._rule.partials(*user._inputs) if user.op else ()
            for operand, partial in zip(user.operands, partials):
                if operand in reached and partial is not None:
                    self.users[operand].append((user, partial))
        self.nodes = self.on_a_taken_path()
        self.label_of = layer_labels(order)
        self.labels = Counter(self.label_of.values())
        self.names: dict[Value, str] = {}
        self.spare_names = (name for i in count(1) if (name := f"v{i}") not in self.labels)
        if not output.label and "y" not in self.labels:
            self.names[output] = self.atom("y")

    def on_a_taken_path(self) -> list[Value]:
        reached = {self.wrt}
        for node in self.nodes:
            if node in reached:
                reached.update(user for user, _ in self.users[node])
        return [node for node in self.nodes if node in reached]

    def name(self, node: Value) -> str:
        if node not in self.names:
            label = self.label_of[node]
            is_usable = self.labels[label] == 1 and (
                _PLAIN_NAME.fullmatch(label) or latex.is_word(label)
            )
            self.names[node] = self.atom(label if is_usable else next(self.spare_names))
            if label and not is_usable:
                self.sheet.note("stands for", self.names[node], label)
        return self.names[node]

    def atom(self, name: str) -> str:
        if not (parts := _PLAIN_NAME.fullmatch(name)):
            return self.sheet.atom(name, latex.word(name))
        letters, digits, units = parts.groups()
        if units:
            return self.sheet.symbol(Symbol(letters, digits, tuple(units.split(","))))
        return self.sheet.atom(name, latex.math(letters) + f"_{{{digits}}}" * bool(digits))

    def slope(self, of: Value, by: Value) -> str:
        return f"∂{self.name(of)}/∂{self.name(by)}"

    def number(self, x: float) -> str:
        return decimals(x, self.places)

    def factor(self, x: float) -> str:
        return bracketed(self.number(x))

    def write(self) -> Worksheet:
        self.sheet.heading("forward")
        for node in self.abridged(self.nodes or [self.wrt]):
            self.define(node)
        if not self.nodes:
            self.sheet.note("not taken")
            self.sheet.equation(self.slope(self.output, self.wrt), self.number(0))
        elif paths := self.few_paths():
            self.by_paths(paths)
        else:
            self.by_nodes()
        return self.sheet

    def abridged(self, nodes: list[Value]) -> list[Value]:
        if len(nodes) <= MAX_NODES:
            return nodes
        self.sheet.note("abridged", len(nodes), MAX_NODES // 2)
        return nodes[: MAX_NODES // 2] + nodes[-MAX_NODES // 2 :]

    def define(self, node: Value) -> None:
        symbols = [
            bracketed(given(x, self.places)) if operand._rule is CONSTANT else self.name(operand)
            for operand, x in zip(node.operands, node._inputs)
        ]
        numbers = [bracketed(self.value(*pair)) for pair in zip(node.operands, node._inputs)]
        operation = op_name(node)
        if node.op and not ((operation.isascii() and operation.isalnum()) or operation in "+−×÷^"):
            self.sheet.note("stands for", "f", node._rule.name)
            operation = "f"
        work = [formula(operation, operands) for operands in (symbols, numbers) if operands]
        self.sheet.equation(self.name(node), *work, self.value(node, self.numbers[node][0]))

    def value(self, node: Value, x: float) -> str:
        return (decimals if node.op else given)(x, self.places)

    def few_paths(self) -> list[list[tuple[Value, float]]]:
        """Each path as its nodes and local derivatives; none if they would fill the page."""
        finished, growing = [], [[(self.wrt, 1.0)]]
        for _ in range(MAX_PATH_LENGTH + 1):
            finished += [path for path in growing if path[-1][0] is self.output]
            growing = [[*path, step] for path in growing for step in self.users[path[-1][0]]]
            if len(finished) + len(growing) > MAX_TERMS:
                break
        return [] if growing else finished

    def by_paths(self, paths: list[list[tuple[Value, float]]]) -> None:
        self.sheet.heading("multiply")
        products = [math.prod(partial for _, partial in path) for path in paths]
        for i, (path, product) in enumerate(zip(paths, products), 1):
            edges = list(zip(path, path[1:]))[::-1]
            symbols = " · ".join(self.slope(user, operand) for (operand, _), (user, _) in edges)
            numbers = " · ".join(self.factor(partial) for _, (_, partial) in edges)
            self.sheet.equation(
                self.atom(f"path{i}"), symbols, numbers * (len(edges) > 1), self.number(product)
            )
        self.sheet.heading("add")
        self.sheet.equation(
            self.slope(self.output, self.wrt),
            joined(self.atom(f"path{i + 1}") for i in range(len(paths))),
            joined(map(self.factor, products)) * (len(paths) > 1),
            self.number(self.gradients[self.wrt]),
        )

    def by_nodes(self) -> None:
        self.sheet.heading("by nodes")
        self.sheet.note("many paths")
        for node in self.abridged(self.nodes[::-1]):
            users = self.users[node]
            self.sheet.equation(
                self.slope(self.output, node),
                joined(f"{self.slope(self.output, u)} · {self.slope(u, node)}" for u, _ in users),
                joined(f"{self.factor(self.gradients[u])} · {self.factor(p)}" for u, p in users),
                self.number(self.gradients[node]),
            )
