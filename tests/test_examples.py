import gzip
import runpy
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.datasets import load_digits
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


def test_count_regression_against_the_information_matrix_by_hand(run):
    result = run("count_regression.py")
    estimate, errors, X, y = (result[name] for name in ("estimate", "errors", "X", "counts"))
    mean, size = np.exp(X @ estimate[:-1]), np.exp(estimate[-1])
    close(X.T @ ((y - mean) / (size + mean)), 0, 1e-5)
    weights = size * mean * (size + y) / (size + mean) ** 2
    close(result["information"](estimate, X, y)[:-1, :-1], X.T * weights @ X, 1e-9)
    close(errors[:-1], np.sqrt(np.diag(np.linalg.inv(X.T * weights @ X))), 1e-5)
    assert (abs(estimate - result["TRUTH"]) < 3 * errors).all()


def test_the_hanging_chain_is_a_catenary(run):
    result = run("hanging_chain.py")
    assert result["found"].success and result["worst"] < 1e-4


def test_ode_network(run):
    assert run("ode_network.py")["worst"] < 0.01


def test_dask_sweep():
    script = ROOT / "examples/dask_sweep.py"
    printed = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    distance = runpy.run_path(str(script))["distance"]
    assert f"from {mg.grad(distance, 1)(0.1, 0.04):.0f} to" in printed.splitlines()[-1]


def test_digits(run):
    assert run("digits.py")["accuracy"] >= 0.95


def test_mnist_reads_idx_files(run, tmp_path, monkeypatch):
    digits = load_digits()
    for part, rows in (("train", slice(1400)), ("t10k", slice(1400, None))):
        for kind, array in (("images", digits.images[rows] * 15), ("labels", digits.target[rows])):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes()
            data = gzip.compress(header + array.astype(np.uint8).tobytes())
            (tmp_path / f"{part}-{kind}-idx{array.ndim}-ubyte.gz").write_bytes(data)
    monkeypatch.setattr(sys, "argv", ["mnist.py", str(tmp_path)])
    assert run("mnist.py")["accuracy"] > 0.85


def test_moons_and_the_language_model_compile(run, capsys):
    assert run("moons.py")["accuracy"] >= 0.99
    assert run("language_model.py")["history"].loss[-1] < 1.2
    assert "eager" not in capsys.readouterr().err


def test_ode_parameters(run):
    result = run("ode_parameters.py")
    assert (abs(result["estimate"] - result["TRUTH"]) < 3 * result["errors"]).all()
    assert (result["errors"] < 0.02).all()


def test_a_copy_of_the_exercise_for_each_student(run, tmp_path):
    run("exercise.py")
    questions = {path.read_text(encoding="utf-8") for path in tmp_path.glob("*/question.tex")}
    assert len(questions) == 3 and len(list(tmp_path.glob("*/steps.html"))) == 3


def test_the_lesson_runs_in_a_real_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "examples/lesson.ipynb", as_version=4)
    own_axes = "import matplotlib.pyplot as plt\nmg.fit(model, X, T).plot(plt.subplots()[1])"
    notebook.cells.append(nbformat.v4.new_code_cell(own_axes))
    nbclient.execute(notebook, cwd=str(tmp_path))
    shown = [[set(o.get("data", ())) for o in cell.get("outputs", ())] for cell in notebook.cells]
    assert sum("image/png" in kinds for kinds in shown[-1]) == 1
    assert "epoch 1000/1000" in str(notebook.cells[-1].outputs)
    everything = [kinds for cell in shown for kinds in cell]
    assert all("image/png" in kinds for kinds in everything if "image/svg+xml" in kinds)
    assert {"image/svg+xml", "text/markdown", "text/html"} <= set().union(*everything)
    assert "derivative_of_output" in str(notebook) and "Right: it agrees" in str(notebook)
