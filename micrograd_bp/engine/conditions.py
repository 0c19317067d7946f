"""What must hold of the numbers: checked at once, or else when compiled code runs."""

import sys
from collections.abc import Sequence
from typing import Any

from micrograd_bp.engine import handlers, scope
from micrograd_bp.engine.blocks.block import Gradient, Rule, tracer
from micrograd_bp.engine.guarded import Guarded
from micrograd_bp.engine.op import Scalar, Traced
from micrograd_bp.engine.refusals import refuse, users_line
from micrograd_bp.engine.value import CONSTANT, Value


def require(holds: Scalar, error: type[Exception], message: str, place: str = "") -> None:
    """A TypeError is a refusal."""
    if not isinstance(holds, Traced) and holds:
        return
    place, trace = place or users_line(), scope.tracer()
    if trace and (isinstance(holds, Traced) or error is not TypeError):
        if attempt := trace.attempt:
            if attempt.catches(error):
                attempt.failed = attempt.failed | (holds == 0.0)
                return None
            holds = holds | attempt.failed  # then Python would not have come this far
        return trace.require(holds, error, f"{message} ({place})")
    raise refuse(message, place) if error is TypeError else error(f"{message} ({place})")


class Attempt:
    """In a trace, a statement inside a `try`. What that would catch is noted instead of raised."""

    def __init__(self, errors: Any) -> None:
        self.errors, self.frame, self.tracer = errors, sys._getframe(1), tracer()
        self.outer, self.depth = self.tracer.attempt, len(self.tracer.drafts)
        self.failed: Scalar = False
        variables = {name: x for name, x in self.frame.f_locals.items() if name[:3] != "_mg"}
        self.before = self.tracer.snapshot(variables)

    def __enter__(self) -> None:
        self.tracer.attempt = self

    def __exit__(self, *_: object) -> None:
        self.tracer.attempt = self.outer
        for name in self.before.changed() if self.failed is not False else ():
            refuse(f"a statement that may fail inside a `try` also changes `{name}`: split it")

    def catches(self, error: type[Exception]) -> bool:
        is_here = len(self.tracer.drafts) == self.depth and issubclass(error, self.errors)
        return is_here and handlers.catcher(error) is self.frame

    @staticmethod
    def has_failed() -> Scalar:
        return tracer().attempt.failed


class Guard(Rule):
    """A number as it is, whose derivative is refused unless a condition holds."""

    name = symbol = "guard"
    __array_ufunc__ = None

    def __init__(self, message: str, place: str = "", holds: Scalar = None) -> None:
        self.message, self.place, self.holds = message, place or users_line(), holds

    def __call__(self, x: Scalar, holds: Scalar = False) -> Scalar:
        is_safe = not isinstance(holds, Traced) and holds
        if is_safe or not isinstance(x, Value) or x._rule is CONSTANT:
            return x
        return Value.apply(self, (x, holds))

    def evaluate(self, inputs: Sequence[Scalar], is_numpy: bool | None = None) -> Scalar:
        return inputs[0]

    def partials(self, _: Scalar, holds: Scalar) -> tuple[Any, None]:
        """The check waits for the gradient, which may turn out to be nothing."""
        return Guard(self.message, self.place, holds != 0.0), None

    def __rmul__(self, gradient: Gradient) -> Gradient:
        holds = self.holds | gradient.skipped if isinstance(gradient, Guarded) else self.holds
        require(holds, TypeError, self.message, self.place)
        return gradient
