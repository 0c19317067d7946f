"""What `fit` returns."""

from dataclasses import dataclass, field


@dataclass(repr=False)
class History:
    """Per epoch: the mean loss of a sample during it, and on the validation rows after it."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def __repr__(self) -> str:
        last = [f", {name}={losses[-1]:.4g}" for name, losses in vars(self).items() if losses]
        return f"History({len(self.loss)} epochs{''.join(last)})"
