import sys

import pytest

import micrograd_bp as mg
from helpers import XOR


def test_history_plots_both_losses():
    plot = mg.History([3, 2, 1], [4, 3, 2]).plot()
    assert [list(line.get_ydata()) for line in plot.axes.lines] == [[3, 2, 1], [4, 3, 2]]
    assert plot._repr_png_().startswith(b"\x89PNG")


def test_the_boundary_separates_the_classes():
    model = mg.nn.MLP.from_weights([[[9], [0]]], [[-4.5]])
    _, _, region, _ = mg.plot_boundary(model, *XOR).axes.collections
    assert region.get_paths()[0].vertices[:, 0].min() == pytest.approx(0.5, abs=1e-3)


def test_without_matplotlib_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        mg.History([1]).plot()
