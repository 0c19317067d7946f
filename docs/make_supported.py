"""Write supported.md from the library's own tables. A test sees that it is up to date."""

import re
import sys
from pathlib import Path

from micrograd_bp.arrays import functions, ufuncs
from micrograd_bp.arrays.linalg.functions import NUMPY
from micrograd_bp.arrays.scientific import calls, distributions
from micrograd_bp.engine import special

HEAD = """# Supported functions

This table is [generated](make_supported.py). Anything else is refused. [NumPy and pandas](numpy.md)
and [Linear algebra and SciPy](scipy.md) say how these behave.

| From | Names | Compiles |
| --- | --- | --- |
"""


def page(eager_only, compiling):
    """From the calls that the tests make of each kind."""
    eager, compiled = (
        set(re.findall(r"\.((?:emath\.)?\w+)\(", " ".join(x))) for x in (eager_only, compiling)
    )
    names = [*functions.AS_THEY_ARE, *functions.FLAT, *functions.CREATING, *functions.OURS]
    names += functions.ON_ANY_ARRAY.keys() - NUMPY.keys()
    slow = set(names) & (eager - compiled)
    matrices = {"matrix_norm", "matrix_power", "multi_dot", "norm", "vector_norm", *NUMPY}
    ufunc_names = {*ufuncs.NUMBERS, *ufuncs.CONDITIONS, *ufuncs.PRODUCTS} - ufuncs.SPECIAL.keys()
    partly = {name for name in ufuncs.SPECIAL if special.FIXED.get(name, name in ("yn", "kn"))}
    scipys = {"digamma", *ufuncs.SPECIAL, *calls.FUNCTIONS["special"]} - partly - {"polygamma"}
    rows = [
        ("NumPy's ufuncs, with `reduce`, `accumulate`, `outer` and `at`", ufunc_names, "yes"),
        ("NumPy's other functions", set(names) - slow - matrices - ufunc_names, "yes"),
        ("Those that need the numbers", slow, "no"),
        ("`numpy.linalg`", matrices, "yes"),
        ("`scipy.linalg`", calls.FUNCTIONS["linalg"], "yes"),
        ("`scipy.special`", scipys, "yes"),
        ("`scipy.special`, by the last argument only", {"jn", "polygamma", *partly}, "yes"),
    ]
    families = {}
    for name in [*distributions.FAMILIES, *distributions.MULTIVARIATE]:
        families.setdefault(", ".join(f"`{x}`" for x in distributions.methods(name)), []).append(
            name
        )
    rows += [(f"`scipy.stats`: {methods}", each, "yes") for methods, each in families.items()]
    rows += [("A constant `scipy.sparse` matrix", ["@", "dot"], "yes")]
    rows += [("`np.vectorize`", ["of any function that compiles"], "yes")]
    return HEAD + "".join(
        f"| {title} | {', '.join(sorted(name.strip('_') for name in each))} | {compiles} |\n"
        for title, each, compiles in rows
    )


if __name__ == "__main__":
    docs = Path(__file__).resolve().parent
    sys.path.append(str(docs.parent / "tests"))
    from numpy_calls import COMPILING, EAGER_ONLY

    (docs / "supported.md").write_text(page(EAGER_ONLY, COMPILING), encoding="utf-8")
