"""Position schemes that add to attention scores."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from polyseme.spec import BucketedPositions


class BucketBias(nn.Module):
    """Near distances have a bucket each; farther ones share buckets that widen logarithmically."""

    def __init__(self, spec: BucketedPositions, heads: int, causal: bool) -> None:
        super().__init__()
        self.spec, self.causal = spec, causal
        self.table = nn.Parameter(torch.empty(spec.buckets, heads))

    def forward(self, distance: Tensor) -> Tensor:
        per_direction = self.spec.buckets if self.causal else self.spec.buckets // 2
        exact = per_direction // 2
        size = distance.abs()
        growth = torch.log(size.clamp_min(1) / exact) / math.log(self.spec.max_distance / exact)
        far = (exact + (growth * (per_direction - exact)).long()).clamp_max(per_direction - 1)
        bucket = torch.where(size < exact, size, far)
        return functional.embedding(bucket if self.causal else bucket + per_direction * (distance > 0), self.table)
