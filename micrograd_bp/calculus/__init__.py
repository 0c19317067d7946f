"""Derivatives of plain Python and NumPy functions."""

from micrograd_bp.calculus.derivatives import grad, hessian, jacobian, value_and_grad
from micrograd_bp.calculus.finite_differences import gradcheck
from micrograd_bp.calculus.primitives import primitive

__all__ = ["grad", "gradcheck", "hessian", "jacobian", "primitive", "value_and_grad"]
