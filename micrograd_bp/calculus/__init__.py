"""Derivatives of plain Python and NumPy functions."""

from micrograd_bp.calculus.derivatives import grad, hessian, hvp, jacobian, value_and_grad
from micrograd_bp.calculus.finite_differences import gradcheck
from micrograd_bp.calculus.primitives import primitive
from micrograd_bp.calculus.products import jvp, vjp

__all__ = [
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "primitive",
    "value_and_grad",
    "vjp",
]
