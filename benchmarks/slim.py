"""A slim scalar engine, after the design of Andrej Karpathy's microgpt.

A node has slots, and holds its operands and their local derivatives. It checks nothing.
"""


class Value:
    __slots__ = ("_prev", "data", "grad", "slopes")

    def __init__(self, data, operands=(), slopes=()):
        self.data = data
        self.grad = 0.0
        self._prev = operands
        self.slopes = slopes

    def __add__(self, other):
        if type(other) is Value:
            return Value(self.data + other.data, (self, other), (1.0, 1.0))
        return Value(self.data + other, (self,), (1.0,))

    def __sub__(self, other):
        if type(other) is Value:
            return Value(self.data - other.data, (self, other), (1.0, -1.0))
        return Value(self.data - other, (self,), (1.0,))

    def __mul__(self, other):
        if type(other) is Value:
            return Value(self.data * other.data, (self, other), (other.data, self.data))
        return Value(self.data * other, (self,), (other,))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1.0

    def __pow__(self, p):
        return Value(self.data**p, (self,), (p * self.data ** (p - 1),))

    def __truediv__(self, number):
        return self * (1 / number)

    def __rtruediv__(self, number):
        return Value(number / self.data, (self,), (-number / self.data**2,))

    def relu(self):
        return Value(max(self.data, 0.0), (self,), (float(self.data > 0),))

    def backward(self):
        order, seen = [], set()

        def visit(node):
            seen.add(node)
            for operand in node._prev:
                if operand not in seen:
                    visit(operand)
            order.append(node)

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            for operand, slope in zip(node._prev, node.slopes):
                operand.grad += slope * node.grad
