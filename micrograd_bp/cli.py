"""The `micrograd-bp` command."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import micrograd_bp as mg
from micrograd_bp.formula import evaluate


def demo(arguments: argparse.Namespace) -> None:
    X, T = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = mg.nn.MLP(2, [4, 1], seed=0)
    history = mg.fit(model, X, T, tol=1e-3)
    print(f"XOR, 2-4-1 sigmoid network: loss {history.loss[-1]:.4f}, {len(history.loss)} epochs")
    for x, t, (output,) in zip(X, T, model.predict(X)):
        print(f"  {x} -> {output:.3f}  (target {t})")
    print(f"\nThe hand-derived delta rule against autograd:\n{mg.compare(model, X, T)}\n")
    loss = mg.nn.squared_error(model(X[1]), T[1])
    loss.label = "E"
    loss.backward()
    print(f"The graph of sample {X[1]} is in {mg.draw(loss).save(arguments.output).resolve()}")


def draw(arguments: argparse.Namespace) -> None:
    result, leaves = evaluate(arguments.formula, arguments.numbers)
    result.backward()
    picture = mg.replay if arguments.output.suffix.lower() == ".html" else mg.draw
    figure = picture(result, arguments.rankdir, precision=arguments.precision)
    path = figure.save(arguments.output)
    print(f"value = {result.data:.{arguments.precision}g}")
    for leaf in leaves.values():
        print(f"d/d{leaf.label} = {leaf.grad:.{arguments.precision}g}")
    print(f"wrote {path.resolve()}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="micrograd-bp", description="See backpropagation work.")
    commands = parser.add_subparsers(required=True, metavar="command")

    command = commands.add_parser("demo", help="train XOR, check its gradients and draw them")
    command.add_argument("-o", "--output", type=Path, default="xor.svg")
    command.set_defaults(run=demo)

    command = commands.add_parser("draw", help="draw a formula's graph with its gradients")
    command.add_argument("formula", help='such as "sigmoid(w*x + b)"')
    command.add_argument("numbers", nargs="*", metavar="name=number")
    formats = "svg, png, pdf or dot; html gives a replay of the backward pass"
    command.add_argument("-o", "--output", type=Path, default="graph.svg", help=formats)
    command.add_argument("--rankdir", default="LR", choices=["LR", "RL", "TB", "BT"])
    command.add_argument("--precision", type=int, default=4, help="significant digits")
    command.set_defaults(run=draw)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if argv is None else list(argv)
    if words[:1] == ["draw"] and re.match(r"-(?!-|h$|o$)", "".join(words[1:2])):
        words[1] = " " + words[1]  # or argparse would take "-x*y" for an option
    arguments = parser.parse_args(words)
    try:
        arguments.run(arguments)
    except (ValueError, OSError) as error:
        parser.exit(2, f"micrograd-bp: {error}\n")
