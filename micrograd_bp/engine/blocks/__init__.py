"""Nodes with many results: reads and writes of arrays, matrix products, loops and branches.

Each has a rule to pull gradients back and one to push tangents forward, written in ops and
blocks. So a derivative of a block is more blocks, and can be differentiated again.
"""
