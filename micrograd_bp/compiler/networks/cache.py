"""Kernels by what they compute. Models of one shape share them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from micrograd_bp.engine.scope import without_collector

MAX_KERNELS = 32
Kernel = TypeVar("Kernel")
_kernels: dict[Any, Any] = {}


def kernel_for(build: Callable[..., Kernel], network: Hashable, *settings: Hashable) -> Kernel:
    key = network, build, settings
    kernel: Kernel | None = _kernels.get(key)
    if kernel is None:
        kernel = _kernels[key] = without_collector(lambda: build(network, *settings))
        for oldest in list(_kernels)[:-MAX_KERNELS]:
            _kernels.pop(oldest, None)
    return kernel
