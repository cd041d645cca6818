from copy import deepcopy

import pytest
from heads import small_head, taught


@pytest.fixture(scope="session")
def _calibrated():
    head = small_head()
    return taught(head, 24), head


@pytest.fixture
def calibrated(_calibrated):
    """A learner after 24 fixations and its head, to do anything with."""
    return deepcopy(_calibrated)
