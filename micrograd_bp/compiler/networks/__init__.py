"""Compiling a model: dot products that share an input stay together, as a matrix product."""
