"""One calibrated robot for all the tests of a module."""

import pytest


@pytest.fixture(scope="module")
def robot(sandbox_type, tmp_path_factory):
    from robot import Robot

    with sandbox_type(tmp_path_factory.mktemp("ros")) as sandbox:
        yield Robot(sandbox, "head", simulator={"frame_rate_hz": 15.0})
    assert "Traceback" not in sandbox.logs()
