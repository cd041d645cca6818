"""Fixtures for every test folder. Tests that take `ros` are skipped where there is no ROS."""

import os
from copy import deepcopy
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small; threads only spin


@pytest.hookimpl(tryfirst=True)  # xdist reads the marks in the same hook
def pytest_collection_modifyitems(items):
    """Nodes and servo buses keep real time, and one simulated robot can fill two slow cores.

    So their files go first, and to one worker. Each other file goes whole to any.
    """
    files = {item: item.location[0] for item in items}
    live = {files[item] for item in items if "sandbox_type" in item.fixturenames}
    live |= {file for file in files.values() if Path(file).parent.name == "hardware"}
    items.sort(key=lambda item: files[item] not in live)
    for item, file in files.items():
        item.add_marker(pytest.mark.xdist_group("live" if file in live else Path(file).stem))
        if file in live:
            item.add_marker(pytest.mark.live)


def pytest_runtest_setup(item):
    """The other workers take only the processor time that the live tests leave."""
    group = item.get_closest_marker("xdist_group").args[0]
    if group != "live" and hasattr(item.config, "workerinput"):
        os.nice(19)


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
