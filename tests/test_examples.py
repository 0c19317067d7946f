import runpy

import pytest

from helpers import ROOT, svg_texts


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_iris(run, tmp_path):
    result = run("iris.py")
    assert result["accuracy"] >= 0.93 and result["report"].ok
    assert "grad 1" in svg_texts((tmp_path / "iris.svg").read_text(encoding="utf-8"))
