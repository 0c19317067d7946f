import os
import subprocess
import sys

import pytest

import micrograd_bp as mg
from helpers import AWKWARD_LABELS, svg_texts
from micrograd_bp import Value


def texts(*args, **options):
    return [text.strip() for text in svg_texts(mg.draw(*args, **options).svg)]


def test_nodes_show_recorded_values_and_edges_local_derivatives():
    w, x = Value(2, "w"), Value(-3, "x")
    y = w * x
    w.data = 10
    y.backward()
    assert {"w", "value 2", "grad -3", "-3", "2", "value -6", "grad 1"} <= set(texts(y))
    assert (w.data, w.grad) == (10, -3)


def test_not_computed_zero_and_not_taken_all_differ():
    a, b, c = Value(1), Value(2), Value(3)
    y = mg.maximum(a, b) + 0 * c
    assert not any(text.startswith("grad") and "not computed" not in text for text in texts(y))
    y.backward()
    assert {"grad 0", "grad 0, not taken"} <= set(texts(y))
    assert "grad not computed" not in texts(y)


@pytest.mark.parametrize("label", AWKWARD_LABELS)
def test_labels_stay_text(label):
    assert label in texts(Value(1, label) * 2)


def test_control_characters_are_spelt_out():
    assert "a\\x00\\n" in texts(Value(1, "a\0\n"))


def test_a_square_has_two_edges_and_a_list_is_one_graph():
    a = Value(3)
    assert mg.draw(a * a).svg.count('class="edge"') == 2
    assert mg.draw([a.exp(), a.sin()]).svg.count('class="node"') == 3


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_formats(tmp_path, suffix, start):
    assert mg.draw(Value(1) + 1).save(tmp_path / f"图 1.{suffix}").read_bytes().startswith(start)


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"use \.svg"):
        mg.draw(Value(1)).save(tmp_path / "graph.txt")
    assert not list(tmp_path.iterdir())


def test_restyling_takes_effect():
    figure = mg.draw(Value(1))
    figure.dot.attr(bgcolor="#123456")
    assert "#123456" in figure._repr_svg_()


def test_the_demo_needs_no_dot_program_and_repeats_its_bytes(tmp_path):
    for name in ("a.svg", "b.svg"):
        command = [sys.executable, "-m", "micrograd_bp", "demo", "-o", name]
        output = subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"PATH": ""}, text=True
        )
        assert "autograd agree" in output and name in output
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()


def test_a_graph_with_no_summary_is_refused():
    y = Value(1.0)
    for _ in range(100_000):
        y = y.tanh()
    with pytest.raises(ValueError, match=r"100,001 nodes is too big.*Draw one sample"):
        mg.draw(y)
