"""The one head: from a backbone's last states to fp32 logits."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.kernels.plain import ACTIVATIONS
from polyseme.kernels.transfer import to_device
from polyseme.layers.block import FeedForward, Packed, make_norm
from polyseme.layers.run import Run
from polyseme.packing import Batch, Ints, Layout
from polyseme.spec import BackboneSpec, HeadKind, HeadSpec, TransformerSpec

_START_DEVIATION = 0.5  # where tanh is still nearly straight
_LEAST_DEVIATION = 0.05  # an untrained network's states hardly differ, and soon will
_LARGEST_GAIN = 8.0  # or training's first moves would saturate it


class Head(nn.Module):
    """(sequences or rows read, outputs), or (rows read, 2, outputs) if it reads each direction by itself."""

    def __init__(self, kind: HeadKind, spec: HeadSpec, backbone: BackboneSpec, outputs: int, width: int) -> None:
        super().__init__()
        self.kind, self.spec = kind, spec
        self.positions = nn.Parameter(torch.empty(spec.positions, width)) if spec.positions else None
        self.residual = None
        if spec.residual and isinstance(backbone, TransformerSpec):
            self.residual = FeedForward(spec.residual, width, backbone.stack.norm, False)
        width = width * 3 if spec.reads == "concat" else width // (1 + spec.each_way)
        self.standard = _Standard(width) if spec.standardised else None
        if dense := spec.dense:
            self.dense = nn.Linear(width, dense.width or width, dense.biased)
            width = self.dense.out_features
            self.norm = make_norm(dense.norm, width) if dense.norm else None
        self.output = nn.Linear(width, outputs, spec.biased)
        if spec.tied:
            self.output.register_parameter("weight", None)

    def reads(self, batch: Batch) -> Ints | None:
        starts, lengths = batch.layout.starts, batch.layout.lengths
        return {"all": batch.read, "first": starts, "last": starts + lengths - 1}.get(self.spec.reads)

    def pooled(self, states: Tensor, batch: Batch) -> Tensor:
        """From the states of the rows that it reads."""
        states, layout = states.float(), batch.layout
        if self.spec.reads == "concat":
            last = states[to_device(layout.starts + layout.lengths - 1, states.device)]
            owners = _owners(states, layout.lengths)[:, None].expand_as(states)
            largest = torch.full_like(last, -torch.inf).scatter_reduce(0, owners, states, "amax")
            return torch.cat([last, largest, sequence_means(states, layout.lengths)], dim=1)
        return sequence_means(states, layout.lengths) if self.spec.reads == "mean" else states

    @torch.no_grad()
    def absorb(self, gain: float, offset: float) -> tuple[float, float]:
        """Makes the logits `gain * logits + offset`, as far as its weights can. Returns what is left to apply."""
        if self.spec.output_activation != "identity":
            return gain, offset
        self.output.weight.mul_(gain)
        if not self.spec.biased:
            return 1.0, offset
        self.output.bias.mul_(gain).add_(offset)
        return 1.0, 0.0

    @property
    def can_standardise(self) -> bool:
        return bool(self.standard or (self.spec.dense and self.spec.dense.biased and self.spec.dense.width is None))

    @torch.no_grad()
    def standardise(self, pooled: Tensor) -> None:
        """Sets the dense layer to centre and scale each channel of states like these.

        A pre-trained model's first-token states differ little from text to text. A head that starts from them as they
        are spends most of a short run growing large enough to tell them apart.
        """
        if self.standard:
            deviations = pooled.std(0, correction=0)
            self.standard.weight.copy_(1 / (deviations + deviations.mean() / 4).clamp_min(_LEAST_DEVIATION))
            self.standard.bias.copy_(-self.standard.weight * pooled.mean(0))
            return
        dropout = self.spec.input_dropout
        variance = pooled.var(0, correction=0) + dropout / (1 - dropout) * pooled.square().mean(0)
        gains = (_START_DEVIATION / variance.sqrt()).clamp_max(_LARGEST_GAIN)
        self.dense.weight.copy_(gains.diag())
        self.dense.bias.copy_(-gains * pooled.mean(0))

    def forward(self, states: Tensor, batch: Batch, run: Run, tokens: Tensor) -> Tensor:
        spec, kernels = self.spec, run.kernels
        states = self.entered(self.pooled(states, batch), self._layout(batch), run)
        if self.kind == "language":  # much of a decoding step, so it takes the fast multiply
            rows = states.reshape(-1, self.output.in_features) * spec.scale
            logits = kernels.logits(rows, tokens if spec.tied else self.output.weight, self.output.bias)
            return logits.unflatten(0, (-1, 2)) if spec.each_way else logits
        return ACTIVATIONS[spec.output_activation](_linear(states, self.output))

    def operands(self, states: Tensor, tokens: Tensor, run: Run) -> tuple[Tensor, Tensor, Tensor | None]:
        """The rows, matrix and bias of a language head's last multiply, for a loss that makes its own logits."""
        if self.spec.dense or self.spec.scale != 1:
            states = self.entered(states.float(), Layout.packed(np.array([len(states)])), run) * self.spec.scale
        return states, tokens if self.spec.tied else self.output.weight, self.output.bias

    def entered(self, states: Tensor, layout: Layout, run: Run) -> Tensor:
        """What the last projection takes, from pooled states."""
        spec, kernels = self.spec, run.kernels
        states = self.standard(states) if self.standard else states
        entered = kernels.drop(states, run.drop(spec.input_dropout, layout, "input"))
        if self.residual:
            branch = self.residual(Packed(entered.to(kernels.dtype), layout), run).float()
            entered = self.residual.leave(Packed(states, layout), branch, run).states
        if spec.dense:
            entered = ACTIVATIONS[spec.dense.activation](_linear(entered, self.dense))
            entered = kernels.add_norm(entered, None, self.norm)
        return kernels.drop(entered, run.drop(spec.dropout, layout, "pooled"))

    def _layout(self, batch: Batch) -> Layout:
        rows = batch.read if self.spec.reads == "all" else batch.layout.starts
        return batch.layout if rows is None else batch.layout.select(rows)


class _Standard(nn.Module):
    """Stands in for a batch norm, under which a text's loss would depend on its batch mates."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.empty(width)), nn.Parameter(torch.empty(width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias.detach(), x, self.weight.detach())


def sequence_means(rows: Tensor, lengths: Ints) -> Tensor:
    """The mean of each run of rows."""
    sums = rows.new_zeros(len(lengths), rows.shape[1]).index_add(0, _owners(rows, lengths), rows)
    return sums / to_device(lengths, rows.device)[:, None]


def _owners(rows: Tensor, lengths: Ints) -> Tensor:
    return to_device(np.repeat(np.arange(len(lengths)), lengths), rows.device)


def _linear(x: Tensor, linear: nn.Linear) -> Tensor:
    """In fp32 whatever the kernels' precision: it is small, and its result is the answer."""
    return functional.linear(x, linear.weight.float(), linear.bias)
