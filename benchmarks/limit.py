"""The speed of a model's matrix multiplies alone, by the fastest routine, with every layer at every token."""

import torch
from torch.nn import functional

from benchmarks.race import Entry, timed
from polyseme.checkpoint.description import Description

ROWS = 1024
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
_VOCABULARY_PARTS = 16


def entry(job, precision):
    return multiplies(job.model, precision, logits=job.verb == "logprob")


def multiplies(model, precision, passes=1, logits=False):
    """`passes` is 3 for training, whose backward pass is two more. `logits` adds the projection to the vocabulary."""
    backbone = Description.read(model).spec.backbone
    stack, attention = backbone.stack, backbone.stack.attentions[0]
    width, heads, wide = stack.width, attention.heads * attention.head_width, stack.feed_forward.width
    shapes = [(width, 3 * heads), (heads, width), (width, wide * (1 + stack.feed_forward.gated)), (wide, width)]

    def job(inner, outer):
        return fastest(*((10 * torch.randn(rows, inner)).to(DTYPES[precision]) for rows in (ROWS, outer)))

    jobs = [job(*shape) for shape in shapes] * stack.layers
    if logits:
        jobs += [job(width, backbone.vocabulary // _VOCABULARY_PARTS // 64 * 64)] * _VOCABULARY_PARTS

    def run():
        for each in jobs * passes:
            each()

    return Entry(run, ROWS)


def fastest(x, weight):
    if x.dtype == torch.int8:
        output, columns = x.new_empty(len(x), len(weight), dtype=torch.int32), weight.T.contiguous()
        routines = [lambda: torch._int_mm(x, weight.T, out=output), lambda: torch._int_mm(x, columns, out=output)]
    else:
        output, packed = x.new_empty(len(x), len(weight)), torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
        routines = [
            lambda: torch.mm(x, weight.T, out=output),
            lambda: functional.linear(x, weight),
            lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""),
        ]
    return min(routines, key=lambda routine: min(timed(routine)[0] for _ in range(5)))
