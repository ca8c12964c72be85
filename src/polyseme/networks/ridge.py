"""Ridge regression in closed form. One decomposition serves every target, every penalty and leave-one-out."""

import torch
from torch import Tensor

PENALTIES = [10 ** (half / 2) for half in range(-6, 7)]  # per row, for features of unit variance
_NEGLIGIBLE = 1e-6  # of the largest variance: what is left below it is fp32's rounding


class Ridge:
    """With an intercept that is not penalised."""

    def __init__(self, features: Tensor) -> None:
        self._mean = features.mean(0)
        centred = features - self._mean
        is_wide = len(centred) < centred.shape[1]  # then the rows' Gram matrix is the smaller one
        squares, vectors = torch.linalg.eigh((centred @ centred.T if is_wide else centred.T @ centred).double())
        kept = squares > _NEGLIGIBLE * squares[-1]
        self._squares, vectors = squares[kept].float(), vectors[:, kept].float()
        lengths = self._squares.sqrt()
        # centred = left @ diag(lengths) @ right.T, where both have orthonormal columns
        self._left = vectors if is_wide else centred @ vectors / lengths
        self._right = centred.T @ vectors / lengths if is_wide else vectors
        self._penalties = len(centred) * torch.tensor(PENALTIES)
        self._shrinks = self._squares / (self._squares + self._penalties[:, None])  # (penalties, components)
        self._leverages = 1 / len(centred) + self._shrinks @ self._left.square().T  # (penalties, rows)

    def predict(self, targets: Tensor, features: Tensor) -> Tensor:
        return (features - self._mean) @ self.weights(targets) + targets.mean(0)

    def weights(self, targets: Tensor) -> Tensor:
        """(features, outputs), for (rows, outputs) `targets`, under the penalty that errs least on rows left out."""
        centred = targets - targets.mean(0)
        along = self._left.T @ centred
        errors = [
            ((centred - self._left @ (shrink[:, None] * along)) / (1 - leverage[:, None])).square().sum()
            for shrink, leverage in zip(self._shrinks, self._leverages, strict=True)
        ]
        shrink = self._shrinks[torch.stack(errors).argmin()]
        weights: Tensor = self._right @ ((shrink / self._squares.sqrt())[:, None] * along)
        return weights


def standardised(features: Tensor) -> Tensor:
    """Unit variance, or a few huge channels would take the whole fit. One that varies only by rounding is zero."""
    spread, mean = torch.std_mean(features, dim=0, correction=0)
    return (features - mean) * torch.where(spread > 1e-5 * mean.abs(), 1 / spread, 0.0)
