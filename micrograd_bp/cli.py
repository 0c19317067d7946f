"""The `micrograd-bp` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

import micrograd_bp as mg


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


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="micrograd-bp", description="See backpropagation work.")
    commands = parser.add_subparsers(required=True, metavar="command")

    command = commands.add_parser("demo", help="train XOR, check its gradients and draw them")
    command.add_argument("-o", "--output", type=Path, default="xor.svg")
    command.set_defaults(run=demo)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError) as error:
        parser.exit(2, f"micrograd-bp: {error}\n")
