"""transformers' model as the exporters take it: ids and a mask in, and states or logits out."""

import torch

from benchmarks.peers.batching import padded
from benchmarks.peers.transformers import load


class Traced(torch.nn.Module):
    def __init__(self, job):
        super().__init__()
        self.network = load(job)
        self.eval()

    def forward(self, input_ids, attention_mask):
        return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]


def exported(traced):
    """For any number of texts of any length. The example has padding, or the mask would be traced away."""
    example = {name: torch.from_numpy(array) for name, array in padded([range(5, 12), range(5, 9)]).items()}
    shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in example}
    return torch.export.export(traced, (), example, dynamic_shapes=shapes)
