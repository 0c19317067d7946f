"""What a function's bytecode says: the names that it uses, and what its `except`s catch."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
SILENT = "nan_to_num"  # which hands back an array of objects as it is
_NO_OPS = ("NOP", "NOT_TAKEN", "EXTENDED_ARG")


class Summary(NamedTuple):
    """Of a code object and those inside it."""

    globals: tuple[str, ...]
    imports: tuple[str, ...]
    words: frozenset[str]  # every other name, and each piece of text
    needs_watch: bool  # it has an `except`, or calls what fails on objects without an error


@lru_cache(4096)
def summary(code: CodeType) -> Summary:
    bytecode: Any = dis.Bytecode(code)
    steps = list(bytecode)
    inner = [summary(each) for each in code.co_consts if isinstance(each, CodeType)]
    names = [step.argval for step in steps if step.opname in _GLOBAL]
    named = [s.argval for s in steps if s.opcode in dis.hasname and s.opname not in _GLOBAL]
    imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    texts = [x for c in code.co_consts for x in (c if type(c) is tuple else [c]) if type(x) is str]
    return Summary(
        tuple(dict.fromkeys([*names, *(name for each in inner for name in each.globals)])),
        (*imports, *(name for each in inner for name in each.imports)),
        frozenset(named).union(texts, *(each.words for each in inner)),
        SILENT in (*names, *named)
        or any(each.needs_watch for each in inner)
        or any(caught_at(code, entry.start) for entry in bytecode.exception_entries),
    )


@lru_cache(4096)
def caught_at(code: CodeType, offset: int) -> list[str]:
    """The dotted names in the `except` clauses that cover an instruction."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _NO_OPS]
    names: list[str] = []
    while entry := next((e for e in bytecode.exception_entries if e.start <= offset < e.end), None):
        offset = entry.target
        first, *handler = [step for step in steps if step.offset >= offset]
        if first.opname == "PUSH_EXC_INFO":
            names += _clauses(handler, may_suppress="suppress" in code.co_names)
    return names


def _clauses(steps: list[dis.Instruction], may_suppress: bool = False) -> Iterator[str]:
    names: list[str] = []
    for step, following in zip(steps, steps[1:]):
        if step.opname == "LOAD_ATTR" and names:
            names[-1] += f".{step.argval}"
        elif step.opname.startswith((*_GLOBAL, "LOAD_DEREF", "LOAD_FAST")):
            names += step.argval if type(step.argval) is tuple else [step.argval]
        elif step.opname == "CHECK_EXC_MATCH":  # on no match, it jumps to the next clause
            yield from names
            yield from _clauses([each for each in steps if each.offset >= following.argval])
            return
        elif step.opname != "BUILD_TUPLE":
            is_bare = step.opname == "POP_TOP" and not names
            if is_bare or (step.opname == "WITH_EXCEPT_START" and may_suppress):
                yield "Exception"
            return
