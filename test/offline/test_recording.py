"""A recorded run, replayed."""

import numpy as np
import pytest

from learn_to_look import Learner
from learn_to_look.estimation.view import View
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.offline import recording
from learn_to_look.offline.recording import INDEX, Recorder, RecordingError
from learn_to_look.offline.replay import replay
from learn_to_look.simulator import HEADS, Head


def record(parent, learner, head, count, frozen=()):
    """What the estimator does with each frame at rest."""
    recorder, trail = Recorder(parent, learner), None
    for number in range(count):
        posture = learner.next_posture()
        view, trail = View.of(head.look(posture)), extend_trail(trail, posture)
        recorder.add(view, trail, learner.limits, learn=number not in frozen)
        sighting = learner.locate(view, trail)
        if number not in frozen:
            learner.learn(sighting)
    return recorder


@pytest.fixture
def head():
    return Head(HEADS["small"])


@pytest.fixture
def folder(tmp_path, head):
    return record(tmp_path, Learner(limits=head.limits), head, 3).folder


@pytest.mark.parametrize("model", ["spherical", "planar"])
def test_replay_gives_the_very_same_posterior(tmp_path, head, model):
    mask = np.full((24, 32), 255, np.uint8)
    mask[:4, :10] = 0
    learner = Learner(model, head.limits, seed=5, mask=mask)
    record(tmp_path, learner, head, 10, frozen=(6,))
    again = replay(tmp_path).learner
    assert 7 < again.fixations == learner.fixations < 10
    np.testing.assert_array_equal(again.belief.mean, learner.belief.mean)
    np.testing.assert_array_equal(again.belief.covariance, learner.belief.covariance)


def test_a_run_that_starts_from_a_saved_calibration(tmp_path, head):
    learner = Learner(limits=head.limits)
    record(tmp_path / "first", learner, head, 8)
    learner.save(tmp_path / "saved.npz")
    learner = Learner.load(tmp_path / "saved.npz")
    record(tmp_path / "second", learner, head, 6)
    assert learner.fixations > 8
    again = replay(tmp_path / "second").learner
    np.testing.assert_array_equal(again.belief.mean, learner.belief.mean)


def test_the_bases_pose_is_kept_with_each_frame(tmp_path, head):
    recorder, pose = Recorder(tmp_path, Learner()), np.eye(4)
    pose[0, 3] = 1.5
    for base_pose in (pose, None):
        recorder.add(View.of(head.capture()), np.zeros((8, 2)), head.limits, base_pose=base_pose)
    first, second = recording.read_recording(recorder.folder)[1]
    assert (first.base_pose == pose).all() and second.base_pose is None


def test_a_crash_in_the_middle_of_a_line_costs_that_frame_alone(folder):
    (folder / INDEX).write_bytes((folder / INDEX).read_bytes()[:-30])
    assert len(replay(folder).history.steps) == 2


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_picture_that_is_empty_or_missing_costs_that_frame_alone(folder, damage):
    damage(folder / "000002.png")
    run = replay(folder)
    assert len(run.history.steps) == 2
    assert [name for name, _ in run.unused] == ["000002.png"]


def test_a_second_run_never_replaces_the_first(folder, head):
    second = record(folder.parent, Learner(limits=head.limits), head, 1).folder
    with pytest.raises(ValueError, match="name one of these") as refusal:
        replay(folder.parent)
    assert folder.name in str(refusal.value) and second.name in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "line 1 .* version 2 needs a newer"),
        ('"trail"', '"tail"', "line 2 .* has no 'trail'"),
    ],
)
def test_damage_is_named(folder, old, new, cause):
    (folder / INDEX).write_text((folder / INDEX).read_text().replace(old, new))
    with pytest.raises(RecordingError, match=cause):
        replay(folder)


def test_the_limit_stops_both_the_recorder_and_the_replay(folder, head, monkeypatch):
    monkeypatch.setattr(recording, "MOST_FRAMES", 2)
    with pytest.raises(RecordingError, match="past the limit of 2 frames"):
        replay(folder)
    with pytest.raises(RecordingError, match="is full"):
        record(folder.parent, Learner(limits=head.limits), head, 3)


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RecordingError, match=r"cannot record to .*file"):
        Recorder(tmp_path / "file", Learner())
