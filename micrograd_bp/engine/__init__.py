"""The autograd engine. To learn how it works, read `value`, `sweep` and `ops`."""

from micrograd_bp.engine import copying
from micrograd_bp.engine.functions import dot, logsumexp, softmax
from micrograd_bp.engine.op import Op
from micrograd_bp.engine.ops import OPS
from micrograd_bp.engine.store import StoredValue
from micrograd_bp.engine.sweep import topological_order
from micrograd_bp.engine.value import Value

copying.register(Value)
copying.register(StoredValue)

__all__ = ["OPS", "Op", "Value", "dot", "logsumexp", "softmax", "topological_order"]
