"""What every case is made of."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.data import Stack, Table
from bench.runs import Runner

Figures = dict[str, float | None]  # None where a run failed or a peer is absent.


@dataclass(frozen=True)
class Case:
    title: str
    figures: Callable[[Runner], Figures]


def case(title: str, figures: Callable[..., Figures], **arguments: object) -> Case:
    return Case(title, functools.partial(figures, **arguments))


def ratio(a: float | None, b: float | None) -> float | None:
    return a / b if a is not None and b else None


def scaled(runner: Runner, count: int) -> int:
    return max(2, round(count * runner.setup.count_scale))


def table_of(runner: Runner, box: int, count: int) -> Table:
    stack = Stack(max(8, 2 * round(box * runner.setup.box_scale / 2)), scaled(runner, count))
    return Table(stack, stack.count)


def ctf_table(runner: Runner, box: int, count: int) -> Table:
    """Its images have their CTFs. The solver would take more steps on images that only claim to."""
    stack = replace(table_of(runner, box, count).stack, ctf=True)
    return Table(stack, stack.count, "star")
