"""What a trace knows of an integer: its range, and how it follows from loops' counters."""

from typing import Any, NamedTuple

EXACT = 2**52  # integers are held as doubles


class Term(NamedTuple):
    counter: Any  # a traced number
    steps: int  # it stays below this
    factor: int


class Span(NamedTuple):
    """With `terms`, the integer is offset + Σ factor·counter."""

    low: int
    high: int
    offset: int = 0
    terms: tuple[Term, ...] | None = None
    is_sure: bool = False  # or else the range is a guess
    below: tuple["Span", ...] = ()  # of integers that it is known to be at least
    above: tuple["Span", ...] = ()
    dtype: Any = None  # of NumPy's, if it wraps around before a double would lose digits

    @classmethod
    def of_array(cls, array: Any) -> "Span":
        is_narrow = array.dtype.itemsize < 8 or array.dtype.kind == "u"
        return cls(
            int(array.min()),
            int(array.max()),
            is_sure=True,
            dtype=array.dtype if is_narrow else None,
        )

    @classmethod
    def linear(cls, offset: int, *terms: Term) -> "Span":
        moves = [term.factor * (term.steps - 1) for term in terms]
        low, high = (offset + sum(end(move, 0) for move in moves) for end in (min, max))
        return cls(low, high, offset, tuple(term for term in terms if term.factor), True)

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    def plus(self, other: "Span") -> "Span":
        if self.terms is None or other.terms is None:
            a, b = (other, self) if self.terms is not None else (self, other)
            below, above = (tuple(x.plus(b) for x in bounds) for bounds in (a.below, a.above))
            return Span(
                a.low + b.low, a.high + b.high, 0, None, a.is_sure and b.is_sure, below, above
            )
        terms = {id(term.counter): term for term in self.terms}
        for term in other.terms:
            known = terms.get(id(term.counter))
            terms[id(term.counter)] = term._replace(factor=term.factor + (known or [0])[-1])
        return Span.linear(self.offset + other.offset, *terms.values())

    def minus(self, other: "Span") -> "Span":
        return self.plus(other.times(Span.linear(-1)))

    def times(self, other: "Span") -> "Span":
        for a, b in ((self, other), (other, self)):
            if a.terms is not None and b.terms == ():
                scaled = (term._replace(factor=term.factor * b.offset) for term in a.terms)
                return Span.linear(a.offset * b.offset, *scaled)
        corners = [a * b for a in self[:2] for b in other[:2]]
        return Span(min(corners), max(corners), is_sure=self.is_sure and other.is_sure)

    def either(self, other: "Span") -> "Span":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Span(low, high, is_sure=self.is_sure and other.is_sure)


def span_of(x: Any) -> Span | None:
    if hasattr(type(x), "bit_count"):  # Python's integers and NumPy's
        return Span.linear(int(x))
    return (
        Span(0, 1, is_sure=True) if getattr(x, "is_condition", False) else getattr(x, "span", None)
    )


def gap(a: Any, b: Any) -> int | None:
    """b − a, if that is known to be the same at every step."""
    first, second = span_of(a), span_of(b)
    difference = first and second and second.minus(first)
    return difference.offset if difference and difference.terms == () else None
