"""A typed formula as a graph. It is parsed and walked; nothing in it is ever executed."""

import ast
import math
import operator
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import micrograd_bp as mg

MAX_LENGTH = 2000
_UNARY = "exp log log1p sqrt sin cos tan atan tanh sigmoid relu softplus erf"
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(mg, name), 1) for name in _UNARY.split()},
    "abs": (abs, 1),
    **dict.fromkeys(("max", "maximum"), (mg.maximum, 2)),
    **dict.fromkeys(("min", "minimum"), (mg.minimum, 2)),
    "where": (mg.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(formula: str, assignments: Sequence[str]) -> tuple[mg.Value, dict[str, mg.Value]]:
    """The result of "w*x + b" given "w=2" and so on, and the leaves by name."""
    formula = "".join(" " if c.isspace() else c for c in formula).strip()
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(formula)} characters; the limit is {MAX_LENGTH}")
    leaves = _leaves(assignments)

    def fail(message: str, column: int) -> NoReturn:
        shown = "".join(c if c.isprintable() else "?" for c in formula)
        raise ValueError(f"column {column + 1}: {message}\n  {shown}\n  {' ' * column}^")

    def fail_at(node: ast.expr, message: str) -> NoReturn:
        fail(message, len(formula.encode()[: node.col_offset].decode()))

    def apply(function: Callable[..., Any], operands: Sequence[ast.expr]) -> Any:
        values = [walk(operand) for operand in operands]
        if any(isinstance(value, mg.Value) for value in values):
            return function(*values)
        result = function(*map(mg.Value, values))  # so that 1/0 is inf here too
        return result.data if isinstance(result, mg.Value) else result

    def walk(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return float(str(+number))  # by way of text, a huge integer becomes inf
            case ast.Name(name) if name in leaves or name in ("pi", "e"):
                return leaves[name] if name in leaves else getattr(math, name)
            case ast.Name(name):
                fail_at(node, f"{name} has no value; add {name}=<number>")
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return apply(_OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], [operand])
            case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
                function, count = _FUNCTIONS[name]
                if len(operands) != count:
                    fail_at(node, f"{name} takes {count} operand(s), got {len(operands)}")
                return apply(function, operands)
            case ast.Call(ast.Name(name), _, []):
                fail_at(node, f"unknown function {name}; there are {', '.join(_FUNCTIONS)}")
        fail_at(node, "only numbers, names, + - * / **, < <= > >= and functions are allowed")

    for column, character in enumerate(formula):
        if character == "^":
            fail("write ** for a power, not ^", column)
        if character == "#" or not character.isprintable():  # Python would drop all after a #
            fail(f"{character!r} has no meaning in a formula", column)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(formula, mode="eval")
        result = walk(tree.body)
    except SyntaxError as error:
        hint = " (a product needs *, as in 2*x)" if "literal" in error.msg else ""
        fail(error.msg + hint, (error.offset or len(formula) + 1) - 1)
    except (RecursionError, MemoryError):
        raise ValueError("the formula is nested too deeply") from None
    return result if isinstance(result, mg.Value) else mg.Value(result), leaves


def _leaves(assignments: Sequence[str]) -> dict[str, mg.Value]:
    leaves = {}
    for assignment in assignments:
        label, _, number = (part.strip() for part in assignment.partition("="))
        name = unicodedata.normalize("NFKC", label)  # as Python's parser does
        if name in leaves:
            raise ValueError(f"{label} is given twice")
        try:
            leaves[name] = mg.Value(float(number), label)
        except ValueError:
            raise ValueError(f"expected name=number, such as x=1.5; got {assignment!r}") from None
    return leaves
