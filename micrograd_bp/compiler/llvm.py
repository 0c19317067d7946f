"""Writing LLVM's assembly text: functions, loops, addresses and tables."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Int: TypeAlias = int | str  # known now, or the name of an i64
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "no-builtins" }'


def vector(width: int, element: str = "double") -> str:
    return element if width == 1 else f"<{width} x {element}>"


def literal(number: float, width: int) -> str:
    bits = "0x" + struct.pack(">d", number).hex()
    return bits if width == 1 else f"splat (double {bits})"


def lanes(numbers: Sequence[int], element: str) -> str:
    return "<" + ", ".join(f"{element} {n}" for n in numbers) + ">"


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.globals: dict[str, None] = {}
        self.tables: dict[bytes, str] = {}

    @property
    def length(self) -> int:
        return sum(len(function.lines) for function in self.functions.values())

    def table(self, numbers: Any, dtype: type) -> str:
        return self.tables.setdefault(
            np.array(numbers, dtype).tobytes(), f"@table{len(self.tables)}"
        )

    def __str__(self) -> str:
        tables = [
            f'{name} = private constant [{len(data)} x i8] c"\\' + data.hex("\\") + '", align 64'
            for data, name in self.tables.items()
        ]
        return "\n".join([*map(str, self.functions.values()), *tables, *self.globals, _ATTRIBUTES])


@dataclass
class Loop:
    index: Int
    values: list[str]  # what the loop carries. Assign the next round's; afterwards, the last


class Function:
    def __init__(
        self, module: Module, name: str, parameters: Mapping[str, str], returns: str = "void"
    ) -> None:
        self.module, self.name, self.parameters, self.returns = module, name, parameters, returns
        self.lines, self.block, self.count = ["entry:"], "entry", 0
        self.result = ""
        self.masks: dict[str, str] = {}  # the i1 behind each condition that stands as 1.0 or 0.0
        module.functions[name] = self

    def __str__(self) -> str:
        parameters = ", ".join(f"{kind} %{name}" for name, kind in self.parameters.items())
        linkage = "" if self.name == "run" else "internal "
        head = f"define {linkage}{self.returns} @{self.name}({parameters}) #0 {{\n"
        return (
            head + "\n  ".join([*self.lines, f"ret {self.returns} {self.result}".strip()]) + "\n}"
        )

    def let(self, expression: str) -> str:
        self.count += 1
        name = f"%t{self.count}"
        self.lines.append(f"{name} = {expression}")
        return name

    def do(self, statement: str) -> None:
        self.lines.append(statement)

    def call(self, returns: str, name: str, *arguments: tuple[str, Any]) -> str:
        if name not in self.module.functions:
            kinds = ", ".join(kind for kind, _ in arguments)
            self.module.globals[f"declare {returns} @{name}({kinds})"] = None
        text = f"call {returns} @{name}({', '.join(f'{kind} {x}' for kind, x in arguments)})"
        if returns != "void":
            return self.let(text)
        self.do(text)
        return ""

    def outlined(self, pointers: Sequence[str], **integers: Int) -> "Function":
        """A new function, called from here with the same buffers."""
        parameters = dict.fromkeys(pointers, "ptr noalias") | dict.fromkeys(integers, "i64")
        callee = Function(self.module, f"piece{len(self.module.functions)}", parameters)
        arguments = [("ptr", f"%{name}") for name in pointers]
        self.call("void", callee.name, *arguments, *(("i64", x) for x in integers.values()))
        return callee

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.let(f"add nsw i64 {a}, {b}")

    def minus(self, a: Int, b: Int) -> Int:
        return self.add(a, -b) if isinstance(b, int) else self.let(f"sub nsw i64 {a}, {b}")

    def times(self, a: Int, b: int) -> Int:
        return a * b if isinstance(a, int) else self.let(f"mul nsw i64 {a}, {b}")

    def smaller(self, a: Int, b: Int) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def at(self, pointer: str, index: Int, element: str = "double") -> str:
        return (
            pointer
            if index == 0
            else self.let(f"getelementptr {element}, ptr {pointer}, i64 {index}")
        )

    def bind(self, name: str, pointer: str, index: Int, element: str = "double") -> None:
        """Name a buffer that starts within another."""
        self.do(f"%{name} = getelementptr {element}, ptr {pointer}, i64 {index}")

    def load(self, pointer: str, width: int = 1) -> str:
        return self.let(f"load {vector(width)}, ptr {pointer}, align 8")

    def load_index(self, pointer: str, index: Int) -> str:
        return self.let(f"load i64, ptr {self.at(pointer, index, 'i64')}")

    def store(self, value: str, pointer: str, width: int = 1) -> None:
        self.do(f"store {vector(width)} {value}, ptr {pointer}, align 8")

    def splat(self, value: Int, width: int, element: str = "double") -> str:
        if width == 1:
            return str(value)
        kind = vector(width, element)
        first = self.let(f"insertelement {kind} poison, {element} {value}, i32 0")
        return self.let(
            f"shufflevector {kind} {first}, {kind} poison, <{width} x i32> zeroinitializer"
        )

    def join(self, scalars: Sequence[str]) -> str:
        if len(scalars) == 1:
            return scalars[0]
        result = "poison"
        for lane, x in enumerate(scalars):
            result = self.let(
                f"insertelement {vector(len(scalars))} {result}, double {x}, i32 {lane}"
            )
        return result

    def split(self, value: str, width: int) -> list[str]:
        if width == 1:
            return [value]
        return [self.let(f"extractelement {vector(width)} {value}, i32 {i}") for i in range(width)]

    def label(self) -> str:
        self.count += 1
        return f"b{self.count}"

    def begin(self, label: str) -> None:
        self.block = label
        self.do(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, otherwise: str) -> None:
        """Go on if the condition holds."""
        onward = self.label()
        self.do(f"br i1 {condition}, label %{onward}, label %{otherwise}")
        self.begin(onward)

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        after = self.label()
        self.branch(condition, after)
        yield
        self.jump(after)
        self.begin(after)

    @contextmanager
    def loop(
        self, start: Int, stop: Int, step: int = 1, carried: Sequence[str] = (), kind: str = ""
    ) -> Iterator[Loop]:
        """for index in range(start, stop, step), carrying values of type `kind` along."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield Loop(start, list(carried))
            return
        before, head, after = self.block, self.label(), self.label()
        self.jump(head)
        self.begin(head)
        phis = len(self.lines)
        names = [self.let("phi ") for _ in range(len(carried) + 1)]
        self.branch(self.let(f"icmp slt i64 {names[0]}, {stop}"), after)
        loop = Loop(names[0], names[1:])
        yield loop
        rounds = zip([start, *carried], [self.add(loop.index, step), *loop.values])
        for i, (first, following) in enumerate(rounds):
            sources = f"[{first}, %{before}], [{following}, %{self.block}]"
            self.lines[phis + i] += f"{kind if i else 'i64'} {sources}"
        self.jump(head)
        self.begin(after)
        loop.values = names[1:]
