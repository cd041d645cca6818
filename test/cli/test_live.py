"""From a launch to a report with only the terminal's commands."""

import yaml
from robot import Robot

from learn_to_look.cli import main


def test_a_head_in_a_namespace_is_found_calibrated_aimed_stopped_and_reported(
    ros, tmp_path, capsys
):
    def run(words, code=0):
        result, printed = main(words.split()), capsys.readouterr()
        assert result == code, printed
        return printed.out + printed.err

    robot = Robot(ros, "robot/head", simulator={"frame_rate_hz": 15.0})
    robot.wait_until_at_rest()
    assert "not calibrated" in run("status", 1)
    assert "100%" in run("calibrate --namespace robot/head")
    status = run("status")
    assert "The head in /robot/head is ready" in status
    assert all(words in status for words in ("delay", "calibration.npz"))

    angles = robot.true_angles()
    point = robot.head.to_room(robot.head.point_at_pixel((200, 100), angles))
    assert "Reached" in run("look --pixel 200 100 --tolerance-px 2")
    assert robot.miss_deg(point) < 0.6

    assert "/robot/head holds still" in run("stop")
    assert "stopped" in run("look --direction 1 0 0", 1)
    run("resume --namespace /robot/head")
    assert robot.look(x=160.0, y=100.0).moves == 1

    assert "A look should land" in run(f"report --out {tmp_path}/out")
    info = yaml.safe_load((tmp_path / "out" / "camera_info.yaml").read_text())
    assert abs(info["camera_matrix"]["data"][0] / robot.head.lens.focal_px - 1) < 0.02
