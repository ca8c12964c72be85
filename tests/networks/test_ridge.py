import pytest
import torch
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from polyseme.networks.ridge import PENALTIES, Ridge, standardised
from tests.support import assert_close


@pytest.mark.parametrize(("rows", "width"), [(200, 30), (40, 90), (50, 50)])
@pytest.mark.parametrize("noise", [0.1, 5.0])
def test_it_is_scikit_learns_ridge_with_leave_one_out(rows, width, noise):
    torch.manual_seed(0)
    features = torch.randn(rows + 20, width) + 3
    targets = features[:rows, :8] @ torch.randn(8, 3) + noise * torch.randn(rows, 3)
    theirs = RidgeCV([rows * each for each in PENALTIES]).fit(features[:rows].double(), targets.double())
    assert_close(Ridge(features[:rows]).predict(targets, features[rows:]), theirs.predict(features[rows:]), 1e-3)


def test_features_that_never_vary_give_the_mean():
    features = standardised(torch.full((10, 4), 0.1) + 1e-8 * torch.randn(10, 4))
    assert not features.any()
    assert Ridge(features).predict(torch.arange(10.0)[:, None], features[:2]).tolist() == [[4.5], [4.5]]


def test_standardising():
    features = torch.randn(30, 3) * torch.tensor([0.0, 1e-3, 3000]) + torch.tensor([0.0, 0.01, -500])
    assert_close(standardised(features), scale(features.double().numpy()))
