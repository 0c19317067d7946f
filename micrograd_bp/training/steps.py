"""Training as functions to be traced: loops over one sample's loss and the optimizer's rule."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from micrograd_bp.compiler.ir.program import Input
from micrograd_bp.compiler.rows import for_rows
from micrograd_bp.compiler.runtime.kernels import Kernel, kernel_for
from micrograd_bp.compiler.tracing.bodies import Body
from micrograd_bp.compiler.tracing.trace import derived, inputs_of
from micrograd_bp.engine import ops
from micrograd_bp.engine.blocks.block import ANY_LENGTH, NUMBER, extent_of
from micrograd_bp.engine.blocks.linear import Read, marked
from micrograd_bp.engine.blocks.loops import Outcome, Scalars, loop
from micrograd_bp.engine.blocks.modes import pull_through
from micrograd_bp.engine.op import Scalar
from micrograd_bp.engine.value import data_of

MAX_BATCH = 128  # rows; larger batches share one kernel


class Plan(NamedTuple):
    batch: int | None  # at most so many rows
    is_mean: bool
    has_frozen: bool


def steps_kernel(sample: Body, rule: Body, plan: Plan) -> Kernel:
    """Inputs are as `_steps` takes them. Outputs are the new `arrays`, and each step's loss."""
    weights, kinds = inputs_of(sample)[2:], len(rule.extents) + plan.has_frozen
    inputs = [Input(NUMBER)] * 3 + [Input(ANY_LENGTH)] * 2 + [Input(ANY_LENGTH, True)] * 2
    return kernel_for(
        derived(partial(_steps, sample, rule, plan), inputs + weights * kinds, False).program, True
    )


def losses_kernel(sample: Body) -> Kernel:
    """From the number of rows, X, T and the weights to each row's loss."""
    return kernel_for(for_rows(sample, [True, True], [False, False], False).program, True)


def _steps(
    sample: Body,
    rule: Body,
    plan: Plan,
    count: Scalar,
    steps_before: Scalar,
    lr: Scalar,
    X: Scalar,
    T: Scalar,
    order: Scalar,
    bounds: Scalar,
    *arrays: Scalar,
) -> Sequence[Scalar]:
    """`arrays` are the weights, each row of the optimizer's state, and masks of trained ones."""
    widths, n = [x.extent for x in inputs_of(sample)[:2]], sample.program.inputs - 2
    moving = len(rule.extents) * n

    def step(i: Scalar, state: Scalars, _: Scalars) -> Outcome:
        first, last = (Read(k, [1])(bounds, i)[0] for k in (0, 1))
        size, losses = 1 if plan.batch == 1 else last - first, list[Scalar]()
        (rows,) = Read(0, [1], plan.batch or ANY_LENGTH)(order, first)

        def batch_loss(*weights: Scalar) -> list[Scalar]:
            def one(_: Scalar, __: Scalars, row: Scalars) -> Outcome:
                x, t = (
                    Read(0, [width], width)(data, *row)[0] for data, width in zip((X, T), widths)
                )
                return (), (), sample(x, t, *weights)

            losses.extend(loop(one, size, xs=[(rows, NUMBER)], limit=plan.batch)[2])
            return losses

        seed = 1.0 / size if plan.is_mean else 1.0
        gradients = pull_through(batch_loss, state[:n], {0: seed}, [True] * n)
        updated = [
            _updated(
                rule, gradient, lr, steps_before + i + 1.0, state[k::n], arrays[moving + k :: n]
            )
            for k, gradient in enumerate(gradients)
        ]
        return [x for row in zip(*updated) for x in row], [data_of(losses[0])], ()

    state, losses, _ = loop(step, count, arrays[:moving])
    return [*state, *losses]


def _updated(
    rule: Body, gradient: Any, lr: Scalar, step: Scalar, own: Scalars, trained: Scalars
) -> Scalars:
    def one(_: Scalar, __: Scalars, numbers: Scalars) -> Outcome:
        old = numbers[1 : 1 + len(own)]
        new = rule(numbers[0], lr, step, *old)
        return (), [ops.where(numbers[-1], *pair) for pair in zip(new, old)] if trained else new, ()

    extent = extent_of(own[0])
    return loop(one, extent, xs=[(x, NUMBER) for x in (marked(gradient, extent), *own, *trained)])[
        1
    ]
