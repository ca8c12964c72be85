"""LSTMs as one operation each way: a compiled loop over time, then each weight's gradient in one multiply."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polyseme.kernels.cpu import panels, recurrence_steps
from polyseme.kernels.cpu.launch import as_array
from polyseme.kernels.cpu.multiply import Multiplier
from polyseme.kernels.cpu.recurrence_steps import Backward, Forward
from polyseme.kernels.cpu.vectors import LANES
from polyseme.kernels.recurrence import State, Walk
from polyseme.packing import Ints

_INPUTS = 5  # tensors of each walk, which leaves as many for the backward pass


def applies(walks: Sequence[Walk], dtype: torch.dtype) -> bool:
    """Widths must hold a vector, and in bf16 be whole pairs."""
    sizes = [(each.cell.hidden.shape[1], len(each.cell.hidden) // 4, each.x.shape[1]) for each in walks]
    is_paired = dtype == torch.float32 or not any(size % 2 for some in sizes for size in some)
    is_wide = all(min(width, cell) >= LANES for width, cell, _ in sizes)
    return len(walks) <= 2 and is_paired and is_wide and all(each.x.dtype == dtype for each in walks)


def recur(walks: Sequence[Walk], counts: Ints, truncation: int, multiplier: Multiplier) -> list[tuple[Tensor, State]]:
    inputs = [tensor for each in walks for tensor in (each.x, *each.cell[:4])]
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in inputs):
        apply: Callable[..., list[Tensor]] = _Recur.apply
        results = apply(walks, counts, truncation, multiplier, *inputs)
    else:
        results, _ = _forward(walks, counts, multiplier, learns=False)
    return [(outputs, State(*state)) for outputs, *state in _groups(results, 3)]


def _forward(
    walks: Sequence[Walk], counts: Ints, multiplier: Multiplier, learns: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """For each walk in turn: its outputs and the two parts of its state; and what it leaves for the backward pass."""
    jobs, results, traces, sequences = [], [], [], int(counts[0])
    for x, cell, start in walks:
        rows, width, size, projects = len(x), cell.hidden.shape[1], len(cell.hidden) // 4, cell.projection is not None
        output, memory = x.new_zeros(sequences, width), torch.zeros(sequences, size)
        if start:
            output[:], memory[:] = start
        kept = multiplier.round_rows(rows) if learns else 0
        shapes = size * projects, width, 4 * size, 2 * size, width * projects
        trace = [x.new_empty(kept, each) for each in shapes]
        if learns:
            for each in trace:
                each[rows:] = 0
        else:
            trace[0] = x.new_empty(sequences, shapes[0])
        outputs = x.new_empty(rows, width)
        jobs.append(
            Forward(
                as_array(x.contiguous()),
                multiplier.panels(cell.input),
                as_array(cell.bias.float().contiguous()),
                hidden := multiplier.panels(cell.hidden),
                hidden[:0] if cell.projection is None else multiplier.panels(cell.projection),
                float(cell.cell_clip or math.inf),
                float(cell.output_clip or math.inf),
                *map(as_array, (output, memory, outputs, *trace)),
            )
        )
        results.append((outputs, output, memory))
        traces += trace
    _launch(recurrence_steps.forward, counts, jobs)
    return [each for outputs, output, memory in results for each in (outputs, output.float(), memory)], traces


class _Recur(torch.autograd.Function):
    """The slopes are overwritten with gradients, so they serve once."""

    @staticmethod
    def forward(
        context: Any, walks: Sequence[Walk], counts: Ints, truncation: int, multiplier: Multiplier, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        results, traces = _forward(walks, counts, multiplier, learns=True)
        context.counts, context.every, context.multiplier = counts, truncation or len(counts), multiplier
        context.save_for_backward(*inputs, *traces)
        context.mark_non_differentiable(*results[1::3], *results[2::3])
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        multiplier, saved = context.multiplier, _groups(context.saved_tensors, _INPUTS)
        inputs, traces, jobs = saved[: len(saved) // 2], saved[len(saved) // 2 :], []
        for gradient, (*_, hidden, projection), (_, _, *slopes) in zip(gradients[::3], inputs, traces, strict=True):
            packed = panels.pack(multiplier.dtype, multiplier.operand(hidden).T)
            matrices = (
                packed,
                packed[:0] if projection is None else panels.pack(multiplier.dtype, multiplier.operand(projection).T),
            )
            jobs.append(Backward(as_array(gradient.contiguous()), *matrices, *map(as_array, slopes)))
            torch.autograd.graph.increment_version(slopes)  # so that torch refuses a second pass
        _launch(recurrence_steps.backward, context.counts, jobs, context.every)
        found: list[Tensor | None] = [None] * 4
        for (x, matrix, *_), trace, wants in zip(
            inputs, traces, _groups(context.needs_input_grad[4:], _INPUTS), strict=True
        ):
            shown, earlier, by_gates, _, by_projected = trace
            padded = functional.pad(x, (0, 0, 0, len(by_gates) - len(x)))
            found += [
                multiplier.linear(by_gates, multiplier.operand(matrix).T)[: len(x)] if wants[0] else None,
                multiplier.linear(by_gates.T, padded.T) if wants[1] else None,
                by_gates.sum(0) if wants[2] else None,
                multiplier.linear(by_gates.T, earlier.T) if wants[3] else None,
                multiplier.linear(by_projected.T, shown.T) if wants[4] else None,
            ]
        return tuple(found)


def _launch(kernel: Any, counts: Ints, jobs: Sequence[Forward | Backward], *others: int) -> None:
    """Always with two jobs, so that one direction needs no compiled form of its own."""
    work = int(counts.sum()) * jobs[0].hidden.size // LANES
    kernel(np.ascontiguousarray(counts), (jobs[0], jobs[-1]), len(jobs), *others, work=max(work, 1))


def _groups(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
