"""What must hold of the numbers: checked at once, or else when compiled code runs."""

from collections.abc import Sequence
from typing import Any

from micrograd_bp.engine import scope
from micrograd_bp.engine.blocks.block import Gradient, Rule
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
        if trace.attempt and trace.attempt.catches(error, holds == 0.0):
            return None
        return trace.require(holds, error, f"{message} ({place})")
    raise refuse(message, place) if error is TypeError else error(f"{message} ({place})")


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
