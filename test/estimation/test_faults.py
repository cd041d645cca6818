"""A stuck camera or joint is named, teaches nothing, and costs nothing."""

import pytest
from heads import marks, teach

FAULTS = {
    "frozen": (lambda head, on: setattr(head, "frozen", on), "camera is frozen"),
    "blocked": (lambda head, on: setattr(head, "blocked", on), "before the lens"),
    "dead pan": (lambda head, on: head.kill_servo(0, on), "servo 0 does not turn"),
    "dead tilt": (lambda head, on: head.kill_servo(1, on), "servo 1 does not turn"),
}


@pytest.mark.parametrize(("switch", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_while_it_lasts_and_loses_nothing(calibrated, switch, words):
    learner, head = calibrated
    focal_px, keyframes = learner.belief.focal_px, len(learner.coverage.postures)
    learner.observe(head.look((0, 0)), (0, 0))
    switch(head, True)
    for posture in [(0.2, 0.1), (-0.1, -0.15), (0.15, 0.2), (-0.2, -0.1)] * 3:
        assert not learner.observe(head.look(posture), posture).learned
        assert learner.calibrated
    assert words in learner.fault and words in learner.status and not learner.verified
    switch(head, False)
    teach(learner, head, 4)
    assert not learner.fault and learner.verified and not learner.changes
    assert len(learner.coverage.postures) > keyframes
    assert learner.belief.focal_px == pytest.approx(focal_px, rel=0.001)
    assert marks(learner, head, 10).ratio < 1.6
