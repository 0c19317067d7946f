"""Neurons, layers and multilayer perceptrons, and their losses."""

from micrograd_bp.nn.losses import binary_cross_entropy, cross_entropy, squared_error
from micrograd_bp.nn.module import Module, parameter
from micrograd_bp.nn.network import MLP, Layer, Neuron
from micrograd_bp.nn.storage import load, save

__all__ = [
    "MLP",
    "Layer",
    "Module",
    "Neuron",
    "binary_cross_entropy",
    "cross_entropy",
    "load",
    "parameter",
    "save",
    "squared_error",
]
