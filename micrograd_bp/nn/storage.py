"""Model files: safetensors, laid out as the matching `torch.nn.Sequential` has them."""

import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from micrograd_bp.nn.memory import input_names, memory_of, scales_of, target_names
from micrograd_bp.nn.network import ACTIVATIONS, MLP

FORMAT, VERSION = "micrograd_bp", 2


def save(model: MLP, path: str | os.PathLike[str]) -> None:
    """Write an MLP. The file appears whole or not at all; gradients are not part of it."""
    from safetensors.numpy import save as to_bytes

    if type(model) is not MLP:
        raise TypeError(f"only a plain nn.MLP can be saved, got {type(model).__name__}; use pickle")
    activations = [layer.activation for layer in model.layers]
    if not all(isinstance(activation, str) for activation in activations):
        raise ValueError("a file cannot hold an activation function of your own; use pickle")
    (weights, biases), tensors = model.to_weights(), {}
    for n, matrix in enumerate(weights):
        tensors[f"{2 * n}.weight"] = np.ascontiguousarray(matrix.T)
        if biases:
            tensors[f"{2 * n}.bias"] = biases[n]
    architecture = {"inputs": model.n_inputs, "sizes": model.sizes, "activations": activations}
    if _structure(_build(architecture, tensors)) != _structure(model):
        raise ValueError(
            "this MLP could not be restored whole: it has shared weights, missing biases, or "
            "parts, attributes or labels of your own; use pickle"
        )
    metadata = {"format": FORMAT, "version": str(VERSION), "architecture": json.dumps(architecture)}
    targets = target_names(model) if len(target_names(model) or ()) == model.sizes[-1] else None
    metadata["columns"] = json.dumps([input_names(model), targets])
    metadata["scales"] = json.dumps(scales_of(model))
    _write_atomically(Path(path), to_bytes(tensors, metadata))


def load(path: str | os.PathLike[str]) -> MLP:
    """Read a file that `save` wrote. Nothing in it is executed."""
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # for Python's clearer errors about the path
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("nn.save did not write it; MLP.from_weights takes bare arrays")
            if (version := int(metadata["version"])) not in (1, VERSION):
                advice = ": a newer micrograd_bp wrote it" * (version > VERSION)
                raise ValueError(f"its format version is {version}, not 1 or {VERSION}{advice}")
            names = file.keys()
            if any(file.get_slice(name).get_dtype() != "F64" for name in names):
                raise ValueError("its tensors are not all float64")
            tensors = {name: file.get_tensor(name) for name in names}
        model = _build(json.loads(metadata["architecture"]), tensors)
        if version > 1:
            _remember(model, json.loads(metadata["columns"]), json.loads(metadata["scales"]))
        return model
    except SafetensorError as error:
        cause = f"it is truncated, or not a safetensors file ({error})"
    except (KeyError, TypeError, OverflowError, RecursionError, json.JSONDecodeError) as error:
        cause = f"its metadata is damaged ({error!r})"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"cannot load {os.fspath(path)}: {cause}")


def _build(architecture: Any, tensors: dict[str, Any]) -> MLP:
    widths = [architecture["inputs"], *architecture["sizes"]]
    activations = architecture["activations"]
    layers, has_biases = range(len(widths) - 1), "0.bias" in tensors
    shapes: dict[str, Any] = {f"{2 * n}.weight": (widths[n + 1], widths[n]) for n in layers}
    shapes |= {f"{2 * n}.bias": (widths[n + 1],) for n in layers if has_biases}
    if shapes != {name: t.shape for name, t in tensors.items()} or not all(
        t.size for t in tensors.values()
    ):
        raise ValueError("its tensors do not match its architecture")
    if len(activations) != len(layers) or not set(activations) <= {*ACTIVATIONS, "softmax"}:
        raise ValueError(f"its activations are not known: {activations!r:.80}")
    weights = [tensors[f"{2 * n}.weight"].T for n in layers]
    model = MLP.from_weights(
        weights, [tensors[f"{2 * n}.bias"] for n in layers] if has_biases else None
    )
    for layer, activation in zip(model.layers, activations):
        layer.activation = activation
    return model


def _remember(model: MLP, columns: Any, scales: Any) -> None:
    """What the model knows of the data that it was trained on."""
    inputs, targets = (None if names is None else tuple(names) for names in columns)
    for names, count in ((inputs, model.n_inputs), (targets, model.sizes[-1])):
        if names is not None and list(map(type, names)) != [str] * count:
            raise ValueError("its column names do not match its architecture")
    model._mg_columns = inputs, targets
    if scales is not None:
        each, common = scales
        if len(each) != model.n_inputs or not all(0 < x < math.inf for x in (*each, common)):
            raise ValueError("its scales do not match its architecture")
        memory_of(model).scales = list(map(float, each)), float(common)


def _structure(model: MLP) -> object:
    """All that a file would lose: types, extra attributes, sharing and labels."""
    parts = [model, *model.layers, *(neuron for layer in model.layers for neuron in layer.neurons)]
    return [
        (type(part), {key for key in vars(part) if not key.startswith("_mg_")}) for part in parts
    ], [w.label for w in model.parameters()]


def _write_atomically(path: Path, data: bytes) -> None:
    path = path.resolve()  # so that a link goes on pointing to the model
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
