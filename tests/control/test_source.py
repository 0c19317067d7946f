"""Where a function's source comes from, and where rewritten code runs."""

import importlib.util
import json
import math
import os
import subprocess
import sys

import nbclient
import nbformat
import pytest

import micrograd_bp as mg

SOURCE = """\
import math


def f(x):
    for _ in range(200):
        if x > 1:
            x = math.sqrt(x)
        elif x < -5:
            x = -x
    return 2 * x
"""


def imported(path):
    spec = importlib.util.spec_from_file_location("changing", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_a_file_that_has_changed_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "changing.py").write_text(SOURCE)
    used, unused = imported(path).f, imported(path).f
    path.write_text(SOURCE.replace("2 * x", "30 * x"))
    with pytest.raises(mg.TraceError, match=r"mg\.cond.*changing.py, line 6"):
        mg.jit(unused)(0.5)
    assert mg.jit(imported(path).f)(0.5) == 15
    path.write_text(SOURCE)
    os.utime(path, (0, 0))
    assert mg.jit(used)(0.5) == 1
    path.unlink()
    assert mg.jit(mg.grad(used))(0.5) == 2


def test_in_a_notebook(tmp_path):
    cells = [
        "import math\nimport micrograd_bp as mg\n%time k = 2\n" + SOURCE.replace("2 * x", "k * x"),
        "assert mg.jit(mg.grad(f))(0.5) == 2",
        "def f(x):\n    return math.exp(x) if x > 0 else 3 * x",
        "assert mg.jit(mg.grad(lambda x: f(x) if x < 5 else 0))(-1.0) == 3",
        "%%time\ndef g(x): return max(x, math.pi)\nassert mg.grad(g)(4.0) == 1",
        "float(mg.grad(lambda x: math.exp(x))(0.0) + mg.jit(f)(-1.0))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=str(tmp_path))
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "-2.0"


def test_under_coverage_and_pytest(tmp_path):
    test = """
import numpy as np
import micrograd_bp as mg

def filled(x):
    out = np.zeros(2)
    try:
        out[0] = f(x)
    except KeyError:
        pass
    return out.sum()

def test():
    assert mg.jit(mg.grad(filled))(0.5) == 2 == mg.grad(filled)(0.5)
"""
    (tmp_path / "test_it.py").write_text(SOURCE + test)
    for command in ("run --include=test_it.py -m pytest -q", "json -q"):
        subprocess.run(
            [sys.executable, "-m", "coverage", *command.split()], cwd=tmp_path, check=True
        )
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["test_it.py"]
    assert {6, 7, 9, 10} <= set(report["executed_lines"])


def test_each_lambda_on_a_line_gets_its_own_source():
    fs = [lambda x: x if x > 0 else 1, lambda x: x if x > 0 else 2, lambda x: lambda y: x or y]
    assert [mg.jit(f)(-1.0) for f in fs[:2]] == [1, 2] and mg.jit(lambda x: fs[2](x)(7.0))(0.0) == 7


def test_defaults_closures_and_globals_stay_live():
    def f(x, k=2.0, *, shift=0.0):
        return scale * k * (x if x > 0 else -x) + shift + math.exp(x - x)

    scale, compiled = 1.0, mg.jit(f)
    assert compiled(-1.0) == 3
    scale, f.__defaults__, f.__kwdefaults__ = 10.0, (3.0,), {"shift": 0.5}
    assert compiled(-1.0) == 31.5 == mg.value_and_grad(f)(-1.0)[0]


def test_stages_show_the_source_and_the_fate_of_each_loop():
    def f(x):
        for i in range(100):
            x = x * {0: 2}.get(i, 1)
        while x > 1:
            x = x / 2
        return x

    first, source = f.__code__.co_firstlineno, mg.jit(f).stages(1.0).source
    assert f"line {first + 1} is unrolled: " in source and f"line {first + 3} is kept" in source
    assert "_mg_flow.repeat(_mg_test, _mg_body" in source
    assert "is kept" in mg.vmap(f).stages([1.0]).source
