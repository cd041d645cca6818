"""Priors that let a few moves go far, and still give way to what the pictures show."""

from dataclasses import replace

import numpy as np
import pytest
from heads import marks, small_head, taught

from learn_to_look.estimation.spherical.head.shrinkage import pooled_covariance, prior_variances

SIGMAS = np.geomspace(0.01, 10, 4)


def test_one_gaussian_gives_the_estimate_of_all_sigmas_together():
    truths = np.linspace(-60, 60, 600_001)
    prior = sum(np.exp(-((truths / sigma) ** 2) / 2) / sigma for sigma in SIGMAS)
    estimates, variance = np.array([0.1, 0.4, 0.9, 5.0]), 0.3**2
    posteriors = prior * np.exp(-((estimates[:, None] - truths) ** 2) / variance / 2)
    found = prior_variances(estimates, np.full(4, variance), SIGMAS)
    expected = posteriors @ truths / posteriors.sum(1)
    assert estimates * found / (found + variance) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("second", "share_of_gap_left"), [(1.2, (0, 0.4)), (6.0, (0.95, 1))])
def test_like_estimates_are_pooled_and_unlike_ones_are_not(second, share_of_gap_left):
    estimates, variances = np.array([1.0, second]), np.full(2, 0.3**2)
    prior = pooled_covariance(estimates, variances, SIGMAS)
    posterior = prior @ np.linalg.solve(prior + np.diag(variances), estimates)
    assert share_of_gap_left[0] < np.ptp(posterior) / np.ptp(estimates) < share_of_gap_left[1]


def test_a_plain_head_aims_near_its_floor_after_twelve_fixations():
    heads = [small_head(seed=seed) for seed in range(3)]
    assert np.mean([marks(taught(head, 12), head, 30).ratio for head in heads]) < 1.3


@pytest.mark.parametrize(("half_backlash_deg", "is_held"), [(-1.3, True), (0, False), (1.3, False)])
def test_less_than_no_play_is_not_believed(calibrated, half_backlash_deg, is_held):
    """A link on somebody who has moved can pass for it, while one side of the play has one view."""
    head = calibrated[0]._model.present.head
    entry, mean = head.belief.layout.half_backlash.start, head.belief.mean.copy()
    mean[entry] = np.radians(half_backlash_deg)
    prior = head.prior.adapted(replace(head.belief, mean=mean))
    assert (prior.covariance[entry, entry] < head.belief.covariance[entry, entry]) == is_held
