"""The commands on files, as a user without ROS runs them."""

import subprocess
import sys

import pytest

from learn_to_look.cli import main


def run(*arguments):
    return main([str(argument) for argument in arguments])


def without_ros(*arguments):
    hide = "import sys; sys.modules['rclpy'] = None; from learn_to_look.cli import main"
    command = [sys.executable, "-c", f"{hide}; sys.exit(main())", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_saved_calibration_gives_its_status_and_a_report_with_no_ros(calibrated, tmp_path):
    learner, _ = calibrated
    learner.save(saved := tmp_path / "head.npz")
    status = without_ros("status", saved)
    assert status.returncode == 0, status.stderr
    assert f"Focal length: {learner.camera.matrix[0, 0]:.1f} px" in status.stdout
    assert "frames of 320x240" in status.stdout
    assert without_ros("report", saved, "--out", tmp_path / "out").returncode == 0
    assert "The mosaic" in (tmp_path / "out" / "report.html").read_text()


def test_a_report_beside_its_calibration_keeps_the_one_before(calibrated, tmp_path):
    calibrated[0].save(tmp_path / "calibration.npz")
    (previous := tmp_path / "calibration.npz.previous").write_text("the one before")
    assert run("report", tmp_path, "--out", tmp_path) == 0
    assert previous.read_text() == "the one before"


def test_a_running_head_cannot_be_asked_without_ros():
    answer = without_ros("stop")
    assert answer.returncode == 1
    assert "source the ROS 2 workspace" in answer.stderr and "Traceback" not in answer.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("status {0}/nowhere.npz", "nowhere.npz"),
        ("status {0}/file", "is not a calibration"),
        ("report {0}/file --out {0}/loop", "cannot write to"),
        ("replay {0}/file --image-topic left --out {0}/out", "is not a bag"),
        ("look --pixel 1 2 --frame map", "--frame is for a point"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, capsys, arguments, cause):
    (tmp_path / "file").write_text("words")
    (tmp_path / "loop").symlink_to("loop")
    assert run(*(word.format(tmp_path) for word in arguments.split())) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
