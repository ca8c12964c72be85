"""transformers' model as the exporters take it: ids and a mask in, and states or logits out."""

import torch

from benchmarks.peers.batching import padded
from benchmarks.peers.transformers import load


class Traced(torch.nn.Module):
    def __init__(self, job, attention):
        super().__init__()
        self.network = load(job, attn_implementation=attention)
        self.eval()

    def forward(self, input_ids, attention_mask):
        return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]


def example():
    """With padding, or the mask would be traced away."""
    return {name: torch.from_numpy(array) for name, array in padded([range(5, 12), range(5, 9)]).items()}
