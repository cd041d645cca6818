"""The Kalman filters against cases worked by hand, and the FFT against brute force."""

import numpy as np
import pytest

from learn_to_look.estimation import kalman, search
from learn_to_look.estimation.planar.mosaic import PlanarMosaic


def test_a_pixel_takes_its_first_look_as_table_one_says():
    # K = 0.25 / 0.26
    mean, variance = kalman.update_pixels(np.array(0.5), np.array(0.25), np.array(0.76), 0.01)
    assert (mean, variance) == pytest.approx((0.75, 0.0025 / 0.26))


def test_alpha_shares_a_surprise_by_its_variances():
    # The innovation's variance is 4 + 1 + 5, so K = (0.4, 0.1).
    mean, covariance = kalman.update_vector(
        np.zeros(2), np.diag([4.0, 1]), np.array([[1.0, 1]]), np.array([10.0]), np.array([[5.0]])
    )
    assert mean == pytest.approx([4, 1])
    assert covariance == pytest.approx(np.array([[2.4, -0.4], [-0.4, 0.9]]))


def test_the_two_terms_of_the_free_energy_add_up_to_the_surprise():
    rng = np.random.default_rng(0)
    mean, variance, seen = rng.uniform(0.1, 1, (3, 50))
    terms = kalman.pixel_free_energy(mean, variance, seen, 0.3, np.ones(50))
    total = variance + 0.3
    assert sum(terms) == pytest.approx(
        ((seen - mean) ** 2 / total + np.log(2 * np.pi * total)).sum() / 2
    )
    assert terms[1] > 0


def test_the_divergence_of_two_gaussians():
    found = kalman.gaussian_divergence(np.array([2.0]), np.array([[1.0]]), np.array([[4.0]]))
    assert found == pytest.approx(np.log(2) + (1 + 4) / 8 - 0.5)


@pytest.mark.parametrize("seed", range(12))
def test_the_fft_surface_is_g_at_every_shift(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(2, 9, 2)
    picture, weight = rng.random((rows, columns)), rng.random((rows, columns)).round()
    window = rng.integers(1, 12, 2) + np.array([rows, columns])
    mean, variance = rng.random(window), rng.uniform(0.01, 0.3, window)
    expected, root = rng.uniform(0, 10, 2), rng.normal(size=(2, 2))
    covariance = root @ root.T + np.eye(2)

    g = search.pixel_surface(picture, weight, mean, variance)
    g += search.motion_surface(g.shape, expected, covariance)

    assert g.shape == tuple(window - (rows, columns) + 1)
    for y, x in np.ndindex(g.shape):
        off = (x, y) - expected
        total = off @ np.linalg.inv(covariance) @ off
        for row, column in np.argwhere(weight):
            spread = variance[y + row, x + column]
            total += (picture[row, column] - mean[y + row, x + column]) ** 2 / spread + np.log(
                spread
            )
        assert g[y, x] == pytest.approx(-total / 2)


def test_the_mosaic_grows_drifts_and_keeps_what_it_had():
    mosaic, noise = PlanarMosaic(unseen_variance=0.25), np.full((1, 2), 0.25)
    mosaic.update(np.array([0, 0]), np.array([[1.0, 0.0]]), noise)
    mosaic.drift(0.125)
    mosaic.update(np.array([-1, 0]), np.array([[0.0, 0.25]]), noise)
    mean, variance = mosaic.window(np.array([-2, 0]), (1, 4))
    assert mean[0] == pytest.approx([0.5, 0.2, 0.5, 0.25])
    assert variance[0] == pytest.approx([0.375, 0.15, 0.125, 0.25])
