import runpy
import subprocess
import sys

import pytest
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression

import micrograd_bp as mg
from helpers import ROOT, close, svg_texts


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_iris(run, tmp_path):
    result = run("iris.py")
    assert result["accuracy"] >= 0.93 and result["report"].ok
    assert "grad 1" in svg_texts((tmp_path / "iris.svg").read_text(encoding="utf-8"))


def test_scipy_fits(run):
    result = run("scipy_fits.py")
    theirs = LogisticRegression(tol=1e-10).fit(result["features"], result["is_benign"])
    close(result["logistic"].x, [*theirs.coef_[0], *theirs.intercept_], 1e-4)
    close(result["power_law"].x, least_squares(result["residuals"], [1, 1]).x, 1e-6)


def test_ode_network(run):
    assert run("ode_network.py")["worst"] < 0.01


def test_dask_sweep():
    script = ROOT / "examples/dask_sweep.py"
    printed = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    distance = runpy.run_path(str(script))["distance"]
    assert f"from {mg.grad(distance, 1)(0.1, 0.04):.0f} to" in printed.splitlines()[-1]
