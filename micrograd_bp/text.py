"""Labels, ops and numbers as readers see them, in any output format."""

import sys
import unicodedata

from micrograd_bp.engine import Value

_SYMBOLS = {"*": "×", "-": "−", "/": "÷", "**": "^"}
_SPELT_OUT = {"δ": "delta", "σ": "sigma", "η": "eta", "Σ": "sum", "∂": "d", "Δ": "change in "}
_SPELT_OUT |= {"−": "-", "·": "*", "×": "*", "÷": "/", "½": "1/2", "²": "^2", "′": "'", "…": "..."}


def printable(label: object) -> str:
    """Control characters, which XML forbids or a terminal obeys, become their escapes."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c
        for c in str(label)
    )


def for_terminal(text: str) -> str:
    """The text itself, or in ASCII where standard output could not print it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if text.encode(encoding, "replace").decode(encoding) == text:
        return text
    return text.translate(str.maketrans(_SPELT_OUT)).encode("ascii", "backslashreplace").decode()


def op_name(node: Value) -> str:
    return _SYMBOLS.get(node._op, node._op)


def number(x: float, digits: int) -> str:
    """To so many significant digits."""
    return f"{x:z.{digits}g}"


def decimals(x: float, places: int) -> str:
    return f"{x:z.{places}f}" if abs(x) < 1e9 else f"{x:.{places}e}"


def bracketed(shown: str) -> str:
    """A number that can stand after an operator."""
    return f"({shown})" if shown.startswith("-") else shown
