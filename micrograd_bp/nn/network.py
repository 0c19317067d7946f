"""`Neuron`, `Layer` and `MLP`.

Labels count from 1, as textbooks do: `w2[1,3]` is the weight into layer 2 from unit 1 to
unit 3, and that unit has bias `b2[3]`, net input `net2[3]` and output `o2[3]`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from micrograd_bp.arrays import as_floats
from micrograd_bp.engine import dot, ops, softmax
from micrograd_bp.engine.calls import callee
from micrograd_bp.engine.op import Floats, Scalar
from micrograd_bp.engine.value import Value, constant
from micrograd_bp.nn.data import require_count, require_finite
from micrograd_bp.nn.module import Module, as_list, parameter

Activation: TypeAlias = str | Callable[[Value], Scalar]
Activations: TypeAlias = Activation | list[Activation] | tuple[Activation, ...]
Seed: TypeAlias = "int | np.random.Generator | None"

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "sigmoid": Value.sigmoid,
    "tanh": Value.tanh,
    "relu": Value.relu,
    "linear": lambda net: net,
}


def _checked(activation: Activation) -> Activation:
    """A known name, or the user's own function. `mg.relu` is the name "relu"."""
    if callable(activation):
        known = (n for n, f in ACTIVATIONS.items() if activation in (f, ops.OPS.get(n)))
        return next(known, activation)
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(
            f"unknown activation {activation!r}: use {', '.join(ACTIVATIONS)} or a function "
            "(or softmax, as the output of an MLP)"
        )
    return activation


def for_each_hidden(activation: Activations, count: int) -> list[Activation]:
    if not isinstance(activation, list | tuple):
        return [_checked(activation)] * count
    if len(activation) != count:
        raise ValueError(
            f"activation lists {len(activation)} for {count} hidden layer(s): give one for each, "
            "and that of the last layer as output="
        )
    return list(map(_checked, activation))


def default_output(activation: Activations) -> Activation:
    last = ["sigmoid", *activation][-1] if isinstance(activation, list | tuple) else activation
    return "linear" if (last := _checked(last)) == "relu" else last


def _as_values(x: Any) -> tuple[Value, ...]:
    return tuple(
        [v if isinstance(v, Value) else Value(v, f"x[{i}]") for i, v in enumerate(as_list(x), 1)]
    )


class Neuron(Module):
    """output = activation(w·x + b). `layer`, `unit` and `fan_out` are a Layer's to give."""

    def __init__(
        self,
        n_inputs: int,
        activation: Activation = "sigmoid",
        seed: Seed = None,
        *,
        layer: int = 1,
        unit: int = 1,
        fan_out: int = 1,
    ) -> None:
        require_count(n_inputs, "the number of inputs")
        self.activation = _checked(activation)
        fans = n_inputs if self.activation == "relu" else n_inputs + fan_out  # He or Glorot
        limit = math.sqrt(6 / fans)
        weights = np.random.default_rng(seed).uniform(-limit, limit, n_inputs).tolist()
        self.w = [parameter(w, f"w{layer}[{p},{unit}]") for p, w in enumerate(weights, 1)]
        self.b: Value | None = parameter(0.0, f"b{layer}[{unit}]")
        self._labels = f"net{layer}[{unit}]", f"o{layer}[{unit}]"

    @property
    def n_inputs(self) -> int:
        return len(self.w)

    def net(self, x: Any) -> Value:
        """The net input w·x + b: a node of its own, whose gradient is the unit's δ."""
        inputs = x if type(x) is tuple else _as_values(x)
        if len(inputs) != len(self.w):
            raise ValueError(f"this neuron takes {len(self.w)} inputs, but got {len(inputs)}")
        net: Value = dot(self.w, inputs, self.b)
        net.label = self._labels[0]
        return net

    def activate(self, net: Value) -> Value:
        function: Any = self.activation
        output = (ACTIVATIONS[function] if type(function) is str else callee(function))(net)
        if not isinstance(output, Value):
            return constant(output)
        output.label = output.label or self._labels[1]
        return output

    def forward(self, x: Any) -> Value:
        if self._mg_is_users:
            return callee(self.activate)(callee(self.net)(x))  # type: ignore[no-any-return]
        return self.activate(self.net(x))

    def __repr__(self) -> str:
        return f"Neuron({self.n_inputs}, activation={self.activation!r})"


class Layer(Module):
    """Neurons side by side on the same inputs. `layer` is its number in labels."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        activation: Activation = "sigmoid",
        seed: Seed = None,
        *,
        layer: int = 1,
    ) -> None:
        require_count(n_outputs, "the size of a layer")
        self._softmax = activation == "softmax"
        if self._softmax and n_outputs == 1:
            raise ValueError("a softmax of one output is always 1: use sigmoid, or two outputs")
        rng, each = np.random.default_rng(seed), "linear" if self._softmax else activation
        self.neurons = [
            Neuron(n_inputs, each, rng, layer=layer, unit=unit, fan_out=n_outputs)
            for unit in range(1, n_outputs + 1)
        ]
        self._mg_drawn: int | None = _fingerprint(self)

    @property
    def n_inputs(self) -> int:
        return self.neurons[0].n_inputs

    @property
    def activation(self) -> Activation:
        shared = self.neurons[0].activation
        if any(neuron.activation != shared for neuron in self.neurons):
            raise ValueError("the neurons of a layer have different activations")
        return "softmax" if self._softmax and shared == "linear" else shared

    @activation.setter
    def activation(self, activation: Activation) -> None:
        each = _checked("linear" if activation == "softmax" else activation)
        self._softmax = activation == "softmax"
        for neuron in self.neurons:
            neuron.activation = each

    def forward(self, x: Any) -> Any:
        inputs = _as_values(x)
        outputs = self._together([neuron(inputs) for neuron in self.neurons])
        return outputs[0] if len(outputs) == 1 else outputs

    def unroll(self, x: Any) -> tuple[list[Value], list[Value]]:
        """The net inputs and the outputs of one pass."""
        inputs = _as_values(x)
        nets = [neuron.net(inputs) for neuron in self.neurons]
        return nets, self._activate(nets)

    def _activate(self, nets: list[Value]) -> list[Value]:
        return self._together([n.activate(net) for n, net in zip(self.neurons, nets)])

    def _together(self, outputs: list[Value]) -> list[Value]:
        if self._softmax:
            outputs = softmax(outputs)
            for neuron, output in zip(self.neurons, outputs):
                output.label = neuron._labels[1]
        return outputs

    def __repr__(self) -> str:
        shown = "softmax" if self._softmax else self.neurons[0].activation
        return f"Layer({self.n_inputs}, {len(self.neurons)}, activation={shown!r})"


class MLP(Module):
    """A multilayer perceptron: `MLP(2, [4, 1])` has 2 inputs, 4 hidden units and 1 output.

    `activation` may list one for each hidden layer. `output=None` is linear after relu, and
    otherwise the same as the last hidden layer's.
    """

    def __init__(
        self,
        n_inputs: int,
        sizes: Sequence[int],
        activation: Activations = "sigmoid",
        output: Activation | None = None,
        seed: Seed = None,
    ) -> None:
        widths = [n_inputs, *as_list(sizes)]
        if len(widths) < 2:
            raise ValueError("an MLP needs at least one layer size")
        output = default_output(activation) if output is None else output
        activations = [*for_each_hidden(activation, len(widths) - 2), output]
        rng = np.random.default_rng(seed)
        self.layers = [
            Layer(widths[i], widths[i + 1], each, rng, layer=i + 1)
            for i, each in enumerate(activations)
        ]

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[Any],
        biases: Sequence[Any] | None = None,
        activation: Activations = "sigmoid",
        output: Activation | None = None,
    ) -> Self:
        """From one matrix per layer, indexed [from][to]. `biases=None` means no biases."""
        matrices = [as_floats(matrix, f"weights[{i}]") for i, matrix in enumerate(weights)]
        if not matrices or (biases is not None and len(biases) != len(matrices)):
            raise ValueError("give one weight matrix, and one bias vector or none, per layer")
        for i, matrix in enumerate(matrices):
            if matrix.ndim != 2 or (i and len(matrix) != matrices[i - 1].shape[1]):
                wanted = f"({matrices[i - 1].shape[1] if i else 'inputs'}, units)"
                raise ValueError(
                    f"weights[{i}] is indexed [from][to], so its shape must be {wanted}; "
                    f"got {matrix.shape}"
                )
            require_finite(matrix, f"weights[{i}]")
        model = cls(len(matrices[0]), [m.shape[1] for m in matrices], activation, output, seed=0)
        for i, (layer, matrix) in enumerate(zip(model.layers, matrices)):
            for neuron, column in zip(layer.neurons, matrix.T.tolist()):
                for weight, number in zip(neuron.w, column):
                    weight.data = number
            _set_biases(layer, None if biases is None else biases[i], f"biases[{i}]")
            layer._mg_drawn = None
        return model

    def to_weights(self) -> tuple[list[Floats], list[Floats] | None]:
        """Copies of the weights, indexed [from][to], and of the biases (None without any)."""
        return self.arrange(lambda weight: weight.data)

    def arrange(self, read: Callable[[Value], float]) -> tuple[list[Floats], list[Floats] | None]:
        """A number per parameter, laid out as `to_weights` does: `arrange(lambda w: w.grad)`."""
        layers = [layer.neurons for layer in self.layers]
        weights = [np.array([list(map(read, n.w)) for n in layer]).T.copy() for layer in layers]
        if all(n.b is None for layer in layers for n in layer):
            return weights, None
        return weights, [np.array([0.0 if n.b is None else read(n.b) for n in ns]) for ns in layers]

    @property
    def n_inputs(self) -> int:
        return self.layers[0].n_inputs

    @property
    def sizes(self) -> list[int]:
        return [len(layer.neurons) for layer in self.layers]

    @property
    def activation(self) -> Activations:
        """That of the hidden layers, or a list if they differ; "sigmoid" where there are none."""
        hidden = [layer.activation for layer in self.layers[:-1]] or ["sigmoid"]
        return hidden[0] if hidden.count(hidden[0]) == len(hidden) else hidden

    @activation.setter
    def activation(self, activation: Activations) -> None:
        for layer, each in zip(self.layers, for_each_hidden(activation, len(self.layers) - 1)):
            layer.activation = each

    @property
    def output(self) -> Activation:
        return self.layers[-1].activation

    @output.setter
    def output(self, activation: Activation) -> None:
        self.layers[-1].activation = activation

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(repr, self.layers))}]"


def weights_of(layers: Sequence[Layer]) -> list[Value]:
    """Unit by unit, each with its bias last."""
    weights: list[Value] = []
    for neuron in (neuron for layer in layers for neuron in layer.neurons):
        weights += neuron.w if neuron.b is None else [*neuron.w, neuron.b]
    return weights


def is_as_drawn(model: MLP) -> bool:
    """Whether no weight has been given, loaded, trained or set since they were drawn."""
    return all(vars(layer).get("_mg_drawn") == _fingerprint(layer) for layer in model.layers)


def _fingerprint(layer: Layer) -> int:
    """Biases start at 0, so taking them away does not change it."""
    return hash(tuple([w._number for w in weights_of([layer]) if w._number]))


def _set_biases(layer: Layer, biases: Any, name: str) -> None:
    if biases is None:
        for neuron in layer.neurons:
            neuron.b = None
        return
    vector = require_finite(as_floats(biases, name).reshape(1, -1), name)[0]
    if len(vector) != len(layer.neurons):
        raise ValueError(f"{name} has {len(vector)} entries for {len(layer.neurons)} units")
    for neuron, number in zip(layer.neurons, vector):
        assert neuron.b is not None
        neuron.b.data = number
