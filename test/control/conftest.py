from copy import deepcopy

import pytest
from heads import small_head, taught

from learn_to_look import Settings
from learn_to_look.testing.bench import Bench

LIMITS = (-1.2, 1.2), (-0.5, 0.5)
# The middle of its picture is along the base's own x, so that TF's base frame is the learned one.
SQUARE = {"limits": LIMITS, "mount_rpy_deg": (1.0, 3.0, 0.0), "centre_offset_px": (0.0, 2.0)}


@pytest.fixture(scope="session")
def _learner():
    return taught(small_head(**SQUARE), 24, settings=Settings(forward_posture=(0, 0)))


@pytest.fixture
def make_bench(_learner):
    """Of a calibrated head that rests in the middle."""

    def make(spec=(), **options):
        return Bench(deepcopy(_learner), small_head(seed=1, **SQUARE, **dict(spec)), **options)

    return make


@pytest.fixture
def bench(make_bench):
    return make_bench()
