import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from omicsgpu.device.arrays import Device, to_host
from omicsgpu.primitives.normal_scores import knots_of, slopes_of, to_scores


def scores_of(values, n_trained, device="cpu"):
    put = Device(device).put
    is_real = np.arange(values.shape[1])[None] < n_trained
    knots = knots_of(put(values[None].copy()), put(is_real))
    slopes = slopes_of(knots, put(np.ones((1, len(values)), bool)), put(np.array([1e-12])))
    scores = put(values.copy())
    to_scores(scores, knots[0], slopes[0])
    return to_host(scores), to_host(knots[0])


def test_skewed_values_get_about_the_normal_scores_of_their_ranks(device):
    values = np.random.default_rng(0).lognormal(0, 0.5, (3, 2000))
    scores, knots = scores_of(values, 1500, device)
    levels = stats.norm.cdf([-2.2, -1.4, -0.7, 0, 0.7, 1.4, 2.2])
    assert_allclose(knots, np.quantile(values[:, :1500], levels, axis=1).T)
    expected = stats.norm.ppf((stats.rankdata(values, axis=1) - 0.5) / 2000).clip(-2.2, 2.2)
    assert abs(scores - expected).mean() < 0.05


def test_tiny_differences_are_not_blown_up_to_ranks():
    """Zero counts differ by a thousandth after normalisation, in the order of their samples' depths."""
    values = np.random.default_rng(0).normal(0, [[1], [1], [1e-3], [0]], (4, 100))
    spreads = scores_of(values, 100)[0].std(axis=1)
    assert spreads[0] > 0.9 and spreads[2] < 0.05 and spreads[3] < 1e-9
