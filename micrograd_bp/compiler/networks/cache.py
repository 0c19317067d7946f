"""Kernels by what they compute. A model is traced at every call, so none is ever stale."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from micrograd_bp.compiler.networks.tracing import Network

MAX_KERNELS = 32
Kernel = TypeVar("Kernel")
_kernels: dict[tuple[Network, Hashable], Any] = {}


def is_known(network: Network) -> bool:
    return any(known == network for known, _ in list(_kernels))


def kernel_for(build: Callable[..., Kernel], network: Network, *settings: Hashable) -> Kernel:
    key = network, (build, settings)
    kernel: Kernel = _kernels.pop(key, None) or build(network, *settings)
    _kernels[key] = kernel  # now the newest
    for oldest in list(_kernels)[:-MAX_KERNELS]:
        _kernels.pop(oldest, None)
    return kernel
