"""What `fit` returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(repr=False)
class History:
    """Per epoch: the mean loss of a sample during it, and on the validation rows after it."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def plot(self, ax: Any = None) -> Any:
        """The losses by epoch, on matplotlib axes of yours or as a picture with `.save`."""
        from micrograd_bp.viz.plots import plot_losses

        return plot_losses({"training": self.loss, "validation": self.validation_loss}, ax)

    def __repr__(self) -> str:
        last = [f", {name}={losses[-1]:.4g}" for name, losses in vars(self).items() if losses]
        return f"History({len(self.loss)} epochs{''.join(last)})"
