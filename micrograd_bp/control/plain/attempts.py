"""What a rewritten `try` calls. See `rewrite.attempts`."""

import sys
from itertools import takewhile
from typing import Any

from micrograd_bp.engine import frames, handlers
from micrograd_bp.engine.blocks.block import tracer
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.refusals import refuse


class Attempt:
    """In a trace, a statement inside a `try`. What that would catch is noted instead of raised.

    So the statement goes on where Python would have left it, and must have no effect from there on.
    """

    def __init__(self, errors: Any) -> None:
        self.errors, self.frame, self.tracer = errors, sys._getframe(1), tracer()
        self.outer, self.depth = self.tracer.attempt, len(self.tracer.drafts)
        self.failed: Scalar = False
        self.before: Any = None

    def __enter__(self) -> None:
        self.tracer.attempt = self

    def __exit__(self, error: object, *_: object) -> None:
        self.tracer.attempt = self.outer
        if self.before and not error:
            for name in (*self.before.changed(), *self.before.drawn()):
                self.forbid(f"changes `{name}`")

    def catches(self, error: type[Exception], fails: Scalar) -> bool:
        inside = list(takewhile(lambda frame: frame is not self.frame, frames.stack()))
        is_here = len(self.tracer.drafts) == self.depth and issubclass(error, self.errors)
        if not is_here or handlers.catcher(error) in inside:
            return False
        self.failed = self.failed | fails
        home = self.tracer.call.home
        users = [frame for frame in (*inside, self.frame) if frames.is_users(frame, home)]
        variables = {k: x for frame in users for k, x in frame.f_locals.items() if k[:3] != "_mg"}
        self.before = self.before or self.tracer.snapshot(variables)
        return True

    @property
    def is_over(self) -> Scalar:
        """Whether Python would have left this statement, or one around it."""
        return self.failed | (self.outer.is_over if self.outer else False)

    def forbid(self, what: str) -> None:
        if self.is_over is not False:
            refuse(
                f"after a factorisation that a `try` waits for, the same statement {what}: put the "
                "`try` around the factorisation itself"
            )

    @staticmethod
    def has_failed() -> Scalar:
        return tracer().attempt.failed
