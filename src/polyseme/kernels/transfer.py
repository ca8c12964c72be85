"""From the host's arrays to a device, without waiting for it."""

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """An ordinary copy to a GPU waits for all the work that is queued there. One from pinned memory joins the queue."""
    if device.type != "cuda":
        return torch.as_tensor(array, device=device)
    return torch.as_tensor(array).contiguous().pin_memory().to(device, non_blocking=True)
