import pytest

from helpers import close
from micrograd_bp import Value, optim


def descend(make, gradients):
    weight = Value(1.0)
    optimizer, path = make([weight, weight]), []
    for weight.grad in gradients:
        optimizer.step()
        path.append(weight.data)
    return path


def test_momentum_by_hand():
    close(descend(lambda p: optim.SGD(p, 0.1, momentum=0.5), [2, 4]), [0.8, 0.3])


def test_adam_by_hand():
    mean, square = (0.9 * 0.2 + 0.4) / 0.19, (0.999 * 0.004 + 0.016) / (1 - 0.999**2)
    first = 1 - 1e-3 * 2 / (2 + 1e-8)
    close(descend(optim.Adam, [2, 4]), [first, first - 1e-3 * mean / (square**0.5 + 1e-8)])


def test_bad_settings():
    with pytest.raises(ValueError, match="lr must be at least 0"):
        optim.SGD([Value(1)], -1)
    with pytest.raises(ValueError, match="no parameters"):
        optim.Adam([])
    with pytest.raises(TypeError, match="leaves"):
        optim.Adam([Value(1) * 2])
