import pytest

from micrograd_bp.cli import main


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (["sigmoid(w*x + b)", "w=2", "x=-1", "b=0.5"], "d/dw = -0.1491"),
        (["2*(x*y+max(z,w))", "x=3", "y=-4", "z=2", "w=-1"], "d/dz = 2"),
        (["-x**2", "x=3"], "d/dx = -6"),
        (["-o*h", "o=3", "h=1"], "d/dh = -3"),
        (["where(µ > 0, µ*pi, 1)", "µ = 1"], "d/dµ = 3.142"),
    ],
)
def test_draw(words, printed, tmp_path, capsys):
    main(["draw", *words])
    assert printed in capsys.readouterr().out
    assert "<svg" in (tmp_path / "graph.svg").read_text(encoding="utf-8")


def test_html_gives_the_replay(tmp_path):
    main(["draw", "x*x", "x=1", "-o", "steps.html"])
    assert "paths meet" in (tmp_path / "steps.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x^2", "x=1"], "column 2: write ** for a power"),
        (["δ + y", "δ=1"], "column 5: y has no value"),
        (["2x", "x=1"], "a product needs *"),
        (["x +* 2", "x=1"], "column 4"),
        (["1 + open('f')"], "column 5: unknown function open"),
        (["x.data", "x=1"], "only numbers"),
        (["sin(1, 2)"], "sin takes 1"),
        (["x # 2", "x=1"], "column 3"),
        (["x\x1b", "x=1"], "column 2: '\\x1b' has no meaning"),
        (["x+\udcff", "x=1"], "column 3"),
        (["x", "x=1,5"], "expected name=number"),
        (["x", "x=1", "x=2"], "twice"),
        (["1" + "+1" * 999], "nested too deeply"),
        (["1" * 3000], "the limit is 2000"),
        (["1", "-o", "graph.txt"], "use .svg"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(words, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["draw", *words])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
