"""Finding the marker that a link carries, among others."""

import cv2
import numpy as np
import pytest
from heads import described

from learn_to_look.cli import main
from learn_to_look.estimation.aruco import MarkerPicker, detect
from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.simulator import Marker


@pytest.fixture(scope="module")
def robot():
    return described(10, size=(640, 480))


def card(head, pixel, number=0, card_m=0.07):
    turn = head.pose()[0] @ exp(np.array([0.4, -0.3, 0.5]))
    return Marker(rigid(turn, head.point_at_pixel(pixel, depth_m=0.6)), number, card_m)


def grey_of(head, *markers):
    head.markers = list(markers)
    return cv2.cvtColor(head.capture(), cv2.COLOR_BGR2GRAY)


@pytest.mark.parametrize("card_m", [0.04, 0.2])
def test_the_middle_of_a_slanted_marker_is_found(robot, card_m):
    learner, head = robot
    grey = grey_of(head, card(head, (480.3, 130.6), 7, card_m))
    (found,) = detect(grey, learner.belief, learner.gaze)
    assert found.name == "4X4 number 7" and found.pixel == pytest.approx((480.3, 130.6), abs=0.4)


def test_only_the_marker_that_moves_with_the_link_is_taken(robot):
    learner, head = robot
    picker, on_the_table = MarkerPicker(), card(head, (320, 340), 3)

    def pick(pixel, *others):
        own = card(head, pixel)
        grey = grey_of(head, own, *others)
        return picker.pixel_in(grey, learner.belief, learner.gaze, own.T_base_marker[:3, 3] + 0.03)

    assert pick((260, 240), on_the_table) is None
    assert pick((380, 240), on_the_table) == pytest.approx((380, 240), abs=0.4)
    assert "number 3 is ignored" in picker.remark
    assert pick((380, 240), card(head, (280, 240))) is None and "two copies" in picker.remark


def test_the_printed_marker_is_one_that_is_found_and_no_file_is_replaced(robot, tmp_path, capsys):
    learner, _ = robot
    assert main(["marker", str(tmp_path / "marker.png")]) == 0
    grey = cv2.resize(cv2.imread(str(tmp_path / "marker.png"), cv2.IMREAD_GRAYSCALE), (480, 480))
    (found,) = detect(np.pad(grey, ((0, 0), (80, 80)), "edge"), learner.belief, learner.gaze)
    assert found.name == "4X4 number 0"
    assert main(["marker", str(tmp_path / "marker.pdf"), "--side-mm", "30"]) == 0
    assert b"/MediaBox [ 0 0 113.38" in (tmp_path / "marker.pdf").read_bytes()  # 40 mm in points
    assert main(["marker", str(tmp_path / "marker.pdf")]) == 1
    assert "there already" in capsys.readouterr().err
