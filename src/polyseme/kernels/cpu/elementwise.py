"""Dropout and GELU, each in one pass over memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyseme.kernels import noise
from polyseme.kernels.cpu.launch import Array, Kernel, Lanes, applied, borrowing, compiled, most_parts, share
from polyseme.kernels.cpu.vectors import (
    LANES,
    absolute,
    count_from,
    larger,
    load,
    nearest,
    power_of_two,
    splat,
    store,
    where,
)

_draw = compiled(noise.draw)
_NO_KEYS = np.zeros(1, np.uint32)
FUSED = {"identity": 0, "gelu": 1, "gelu-tanh": 2, "relu": 3}  # the activations that can end a multiply


def mask_of(drop: noise.Drop | None) -> tuple[Array, int, float]:
    """Keys, threshold and gain, as kernels take them. A threshold of 0 drops nothing, and its keys are not read."""
    if drop is None:
        return _NO_KEYS, 0, 1.0
    return np.append(drop.keys, [0] * LANES).astype(np.uint32), drop.threshold, drop.gain  # room to load past the end


@compiled
def kept(keys: Lanes, channels: Lanes, threshold: int, gain: float) -> Lanes:
    return where(_draw(keys, channels) < threshold, 0, gain)


@borrowing
def dropped(x: Lanes, row: int, column: int, keys: Array, threshold: int, gain: float) -> Lanes:
    return x * kept(keys[row], count_from(column), threshold, gain) if threshold else x


@compiled
def exp(x: Lanes) -> Lanes:
    """For x <= 0. It levels off near 1e-22, so that later products never become slow subnormal numbers."""
    x = where(x < -50, -50, x)
    whole = nearest(x * math.log2(math.e))
    rest = x - whole * math.log(2)  # within ln(2) / 2, where seven terms of the series reach fp32's precision
    series = 1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120 + rest * (1 / 720))))))
    return series * power_of_two(whole)


@borrowing
def add_to(array: Array, index: Any, amount: Lanes) -> None:
    store(array, index, load(array, index) + amount)


def partial_sums(width: int) -> Tensor:
    """A row for each thread to add into."""
    return torch.zeros(most_parts(), width)


@Kernel
def _drop(part: int, parts: int, x: Array, output: Array, keys: Array, threshold: int, gain: float) -> None:
    for row in share(len(x), part, parts):
        for column in range(0, x.shape[1], LANES):
            store(output, (row, column), dropped(load(x, (row, column)), row, column, keys, threshold, gain))


def _masked(x: Tensor, drop: noise.Drop) -> Tensor:
    x = x.contiguous()
    _drop(x, output := torch.empty_like(x), *mask_of(drop))
    return output


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, drop: noise.Drop) -> Tensor:
        context.drop = drop
        return _masked(x, drop)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _masked(gradient, context.drop), None


@compiled
def _normal(x: Lanes) -> tuple[Lanes, Lanes]:
    """The share of the normal distribution below x, to 7.5e-8, and its density: Abramowitz and Stegun, 26.2.17."""
    density = exp(-0.5 * x * x) * (2 * math.pi) ** -0.5
    t = 1 / (1 + 0.2316419 * absolute(x))
    tail = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return where(x < 0, tail * density, 1 - tail * density), density


@compiled
def _logistic(x: Lanes) -> tuple[Lanes, Lanes]:
    """The same two in GELU's tanh form, which is a logistic curve of a cubic."""
    gain, square = (8 / math.pi) ** 0.5, 0.044715 * x * x
    small = exp(-gain * absolute(x) * (1 + square))
    large = 1 / (1 + small)
    return where(x < 0, small * large, large), small * large * large * gain * (1 + 3 * square)


def _fitted(below: Callable[[float], float]) -> tuple[float, ...]:
    """P, highest power first, such that `below(x)` is near 1/2 + x P(x * x), and exactly 1 at the reach."""
    x = _REACH * np.sin(np.linspace(0.01, math.pi / 2, 64))
    wanted = np.array([*map(below, x[:-1]), 1.0]) - 0.5
    return tuple(np.polyfit(x * x, wanted / x, 8, w=x * np.where(x < _REACH, 1, 1e4)).tolist())


_REACH = 4.2
_ROUGH_NORMAL = _fitted(lambda x: (1 + math.erf(x / 2**0.5)) / 2)
_ROUGH_LOGISTIC = _fitted(lambda x: (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2)


@compiled
def _rough_gelu(x: Lanes, powers: tuple[float, ...]) -> Lanes:
    """To 1e-4, which is far inside bf16's rounding, in half the time."""
    x = larger(splat(-_REACH), x)
    near = where(splat(_REACH) < x, _REACH, x)
    square, series = near * near, splat(powers[0])
    for power in powers[1:]:
        series = series * square + power
    return x * (near * series + 0.5)


@compiled
def activate(x: Lanes, activation: int, is_rough: bool) -> Lanes:
    """By its place in `FUSED`."""
    if activation == 1:
        return _rough_gelu(x, _ROUGH_NORMAL) if is_rough else x * _normal(x)[0]
    if activation == 2:
        return _rough_gelu(x, _ROUGH_LOGISTIC) if is_rough else x * _logistic(x)[0]
    return where(x < 0, 0, x) if activation == 3 else x


@Kernel
def _gelu(part: int, parts: int, hidden: Array, bias: Array, tanh_form: bool, slope: Array) -> None:
    for row in share(len(hidden), part, parts):
        for column in range(0, hidden.shape[1], LANES):
            x = load(hidden, (row, column)) + load(bias, column)
            below, density = _logistic(x) if tanh_form else _normal(x)
            store(hidden, (row, column), x * below)
            if len(slope):
                store(slope, (row, column), below + x * density)


@Kernel
def _gelu_backward(part: int, parts: int, gradient: Array, slope: Array, bias_sums: Array) -> None:
    for row in share(len(gradient), part, parts):
        for column in range(0, gradient.shape[1], LANES):
            scaled = load(gradient, (row, column)) * load(slope, (row, column))
            store(gradient, (row, column), scaled)
            add_to(bias_sums, (part, column), scaled)


def biased_gelu(hidden: Tensor, bias: Tensor | None, tanh_form: bool) -> Tensor:
    """Overwrites its input and its incoming gradient, so it belongs between operations that own them."""
    shift = np.zeros(hidden.shape[1], np.float32) if bias is None else bias
    if torch.is_grad_enabled():
        return applied(_BiasedGelu, hidden, shift, tanh_form)
    _gelu(hidden, shift, tanh_form, hidden[:0])
    return hidden


class _BiasedGelu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, bias: Tensor | Array, tanh_form: bool) -> Tensor:
        _gelu(hidden, bias, tanh_form, slope := torch.empty_like(hidden))
        context.mark_dirty(hidden)
        context.save_for_backward(slope)
        return hidden

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _gelu_backward(gradient, *context.saved_tensors, bias_sums := partial_sums(gradient.shape[1]))
        return gradient, bias_sums.sum(0) if context.needs_input_grad[1] else None, None
