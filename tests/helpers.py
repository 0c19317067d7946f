import inspect
import json
import operator
import re
import types
import xml.etree.ElementTree as ET
from pathlib import Path

import mpmath as mp
import numpy as np

from micrograd_bp import nn

ROOT = Path(__file__).parent.parent
# Figures as their authors printed them; null where they printed none.
PUBLISHED = json.loads((ROOT / "tests/published.json").read_text(encoding="utf-8"))
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
AWKWARD_LABELS = ["\\", 'a"b', "<f> <g>", "{a|b}", "权重", "δ₁", "\\N", "&amp;", "</script>"]


def random_problem(seed, sizes, rows=3, **options):
    """A network with random weights and biases, inputs, and targets that sum to 1."""
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=shape) for shape in zip(sizes, sizes[1:])]
    biases = [rng.normal(size=size) for size in sizes[1:]]
    X, T = rng.normal(size=(rows, sizes[0])), rng.dirichlet(np.ones(sizes[-1] + 1), rows)[:, 1:]
    if sizes[-1] > 1:
        T /= T.sum(axis=1, keepdims=True)
    return nn.MLP.from_weights(weights, biases, **options), X, T


def flat_weights(model):
    return np.array([weight.data for weight in model.parameters()])


def svg_texts(svg):
    texts = ET.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()).replace("\xa0", " ") for text in texts]


def drawn_numbers(figure):
    texts = (text.strip(" =").replace("−", "-") for text in svg_texts(figure.svg))
    plain = (
        text.replace("×10", "e").translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789"))
        for text in texts
    )
    return [float(text) for text in plain if re.fullmatch(r"-?\d[\d.e-]*", text)]


def marked_line(function):
    """How a refusal names the function's line that ends in "# here", as a pattern."""
    lines, first = inspect.getsourcelines(function)
    number = next(i for i, line in enumerate(lines, first) if line.rstrip().endswith("# here"))
    return rf"{Path(function.__code__.co_filename).name}, line {number}\)"


def as_it_is(f):
    """The function, but as if its file had changed: it cannot be rewritten."""
    code = f.__code__.replace(co_names=(*f.__code__.co_names, "unused"))
    return types.FunctionType(code, f.__globals__, None, f.__defaults__, f.__closure__)


def close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


# For the ops that mpmath does not know by name
_REFERENCES = {
    **{name: getattr(operator, name) for name in ("add", "pow", "abs")},
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "log2": lambda x: mp.log(x, 2),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "softmax": lambda z, total: mp.exp(z) / total,
    "dot": lambda a, b, c, d, bias: a * c + b * d + bias,
    "relu": lambda x: max(x, 0),
    **dict.fromkeys(("maximum", "max"), max),
    **dict.fromkeys(("minimum", "min"), min),
    "where": lambda condition, a, b: a if condition else b,
    "identity": lambda x: x,
    "trunc": lambda x: mp.sign(x) * mp.floor(abs(x)),
    "rint": mp.nint,
    "floor_divide": lambda a, b: mp.floor(a / b),
    "remainder": lambda a, b: a - b * mp.floor(a / b),
    "fmod": lambda a, b: a - b * mp.sign(a / b) * mp.floor(abs(a / b)),
    "copysign": lambda a, b: abs(a) * mp.sign(b),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "logit": lambda p: mp.log(p / (1 - p)),
    "gammaln": lambda x: mp.log(abs(mp.gamma(x))),
    "gammasgn": lambda x: mp.sign(mp.gamma(x)),
    "psi": mp.digamma,
    "_zeta": mp.zeta,
    "betaln": lambda a, b: mp.log(abs(mp.beta(a, b))),
    "erfcx": lambda x: mp.erfc(x) * mp.exp(x * x),
    "erfcinv": lambda y: mp.erfinv(1 - y),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    "ndtri": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gammaincc": lambda a, x: mp.gammainc(a, x, regularized=True),
    "betainc": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    "betaincc": lambda a, b, x: mp.betainc(b, a, 0, 1 - x, regularized=True),
    "stdtr": lambda n, x: (
        (x > 0) - mp.sign(x) * mp.betainc(n / 2, 0.5, 0, n / (n + x * x), True) / 2
    ),
    **{f"{kind}v": getattr(mp, f"bessel{kind}") for kind in "jyik"},
    "ive": lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x)),
    "kve": lambda v, x: mp.besselk(v, x) * mp.exp(x),
}


def reference(op):
    if bessel := re.fullmatch(r"([jyik])([01])(e?)", op.name):
        return lambda x: _REFERENCES[f"{bessel[1]}v{bessel[3]}"](int(bessel[2]), x)
    return _REFERENCES.get(op.name) or getattr(mp, op.name)


def arity(op):
    return op.partials.__code__.co_argcount or 5


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
