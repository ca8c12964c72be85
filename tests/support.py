"""Helpers that tests share."""

import torch


def assert_close(ours, reference, tolerance=1e-4):
    """Within `tolerance` of the reference's largest value."""
    ours, reference = torch.as_tensor(ours).detach().double(), torch.as_tensor(reference).detach().double()
    assert ours.shape == reference.shape
    assert (ours - reference).abs().max() <= tolerance * reference.abs().max()
