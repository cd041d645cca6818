"""The times of another node's messages."""

from types import SimpleNamespace

import pytest

clock = pytest.importorskip("learn_to_look.nodes.common.clock")


def errors_s(sender_ahead_s, stalls=()):
    """Of 50 Hz messages, each read 2 ms late by a clock that stands still during the stalls."""
    stopwatch = SimpleNamespace(seconds_at=lambda time_ns: time_ns / 1e9)
    sender, errors = clock.SenderClock(stopwatch), []
    for count in range(80):
        made_s = 100 + count / 50
        if count not in stalls:
            stopwatch.now_s = lambda made_s=made_s: made_s + 0.002
        errors.append(sender.time_of(clock.stamp_at(1e9 * (made_s + sender_ahead_s))) - made_s)
    return errors


@pytest.mark.parametrize("ahead_s", [-3.0, 0.05, 3.0])
def test_a_senders_clock_that_is_off_is_allowed_for(ahead_s):
    assert errors_s(ahead_s) == pytest.approx([0.002] * 80, abs=1e-6)


def test_a_simulated_clock_that_is_heard_late_does_not_discredit_true_stamps():
    assert errors_s(0.0, stalls=range(40, 46)) == pytest.approx([0.0] * 80, abs=1e-6)
