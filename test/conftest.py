"""Fixtures for every test folder. Tests that take `ros` are skipped where there is no ROS."""

import os
from copy import deepcopy

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small; threads only spin


def pytest_collection_modifyitems(items):
    """Files that start nodes take longest. They go first, so that parallel runs end together."""
    slow = {item.location[0] for item in items if "sandbox_type" in item.fixturenames}
    items.sort(key=lambda item: item.location[0] not in slow)


@pytest.fixture(scope="session")
def sandbox_type():
    reason = "needs ROS 2 and the built interfaces: run `make test`"
    pytest.importorskip("learn_to_look_interfaces.msg", reason=reason)
    from learn_to_look.testing.sandbox import Sandbox

    return Sandbox


@pytest.fixture
def ros(sandbox_type, tmp_path):
    """A ROS graph of this test's own; a traceback in any of its nodes fails the test."""
    with sandbox_type(tmp_path / "ros") as sandbox:
        yield sandbox
    print(sandbox.logs())  # shown if the test fails
    assert "Traceback" not in sandbox.logs()


@pytest.fixture(scope="session")
def _calibrated():
    from heads import small_head, taught  # imports numpy, so only after the setting above

    head = small_head()
    return taught(head, 24), head


@pytest.fixture
def calibrated(_calibrated):
    """A learner after 24 fixations and its head, to do anything with."""
    return deepcopy(_calibrated)
