"""`learn-to-look check` on bags and tables, and the check that each report holds."""

import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from bags import Writer, still_footage
from heads import SHIFT, described, small_head, taught

from learn_to_look.cli import main
from learn_to_look.simulator import CAMERA_FRAME, Head

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    learner, head = described(20, distortion=(0, 0), centre_offset_px=(0.5, 0.5))
    path = tmp_path_factory.mktemp("calibrated") / "calibration.npz"
    learner.save(path)
    return path, learner, head


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "home"))

    def run(*words):
        code, printed = main(list(map(str, words))), capsys.readouterr()
        return code, printed.out + printed.err.rpartition("\n\n")[2]

    return run


def bag_of(head, folder, text=None, focal_px=0.0, change=lambda positions: positions, **images):
    _, readings, (frames,) = still_footage(head, SHIFT + 1, 0.45)
    readings = [(now_s, change(positions)) for now_s, positions in readings]
    bag = Writer(folder).description(text or head.urdf()).camera_info(focal_px)
    return bag.joints(readings).images(frames, late_s=0.0, **images)


def zoomed(head, share):
    half = np.tan(np.radians(head.spec.hfov_deg) / 2) / (1 + share)
    return Head(replace(head.spec, hfov_deg=2 * np.degrees(np.arctan(half))), head.room, SHIFT)


def knocked(head, rpy_deg):
    head.remount(tuple(np.add(head.spec.mount_rpy_deg, rpy_deg)))
    return head


def slipped(head, angle_deg):
    head.slip_horn(1, angle_deg)
    return head


def test_a_calibration_holds_on_a_new_bag_and_nothing_is_changed(calibrated, tmp_path, run):
    path, _, head = calibrated
    head, before = deepcopy(head), path.read_bytes()
    head.drive(0.1, 0.05, 70)
    code, text = run("check", bag_of(head, tmp_path).close(), "--calibration", path.parent)
    assert code == 0 and "The calibration misses" in text and "px, or 0." in text
    assert "The robot's own URDF with the lens that the pictures show" in text
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    "accident",
    [
        lambda head: knocked(head, (2, 0, 0)),
        lambda head: knocked(head, (0, 0, -2)),
        lambda head: slipped(head, 2),
        lambda head: zoomed(head, 0.03),
        lambda head: zoomed(head, -0.03),
    ],
    ids=["rolled", "yawed", "horn", "zoomed in", "zoomed out"],
)
def test_it_fails_after_an_accident(calibrated, tmp_path, run, accident):
    path, _, head = calibrated
    bag = bag_of(accident(deepcopy(head)), tmp_path).close()
    code, text = run("check", bag, "--calibration", path)
    assert code == 1 and "and fails: the pictures look as if" in text.splitlines()[1]


def test_with_no_calibration_the_robots_own_urdf_and_lens_are_judged(calibrated, tmp_path, run):
    _, learner, head = calibrated
    focal_px, right = head.lens.focal_px, learner.calibrated_urdf()
    cases = {
        "right": (right, focal_px, 0, "and holds"),
        "zoom": (right, 1.05 * focal_px, 1, "zoom"),
        "as drawn": (head.urdf(), focal_px, 1, "fails"),
        "reversed": (
            right.replace('<axis xyz="0 1 0"', '<axis xyz="0 -1 0"'),
            focal_px,
            1,
            "'tilt' is reversed",
        ),
    }
    for name, (text, stated_px, expected, words) in cases.items():
        code, printed = run(
            "check", bag_of(deepcopy(head), tmp_path / name, text, stated_px).close()
        )
        assert (code, words in printed) == (expected, True), printed


def test_a_table_is_checked_against_the_saved_calibration(tmp_path, run):
    head, lines = small_head(), ["file,pan_rad,tilt_rad"]
    for number, posture in enumerate([(x, y) for x in (-0.5, 0, 0.5) for y in (-0.2, 0.2)]):
        cv2.imwrite(str(tmp_path / f"{number}.png"), head.look(posture))
        lines.append(f"{number}.png,{posture[0]},{posture[1]}")
    (tmp_path / "all.csv").write_text("\n".join(lines))
    (tmp_path / "row.csv").write_text("\n".join([lines[0], *lines[1::2]]))
    code, text = run("check", tmp_path / "all.csv")
    assert code == 1 and "nothing to check" in text
    taught(head, 16).save(tmp_path / "home" / "learn_to_look" / "calibration.npz")
    assert run("check", tmp_path / "all.csv")[0] == 0
    code, text = run("check", tmp_path / "row.csv")
    assert code == 1 and "too few pictures" in text


def test_a_report_holds_the_check_and_lists_only_what_was_measured(calibrated, tmp_path, run):
    path, learner, _ = calibrated
    before, after = learner.cross_check()
    assert after.miss_deg < 0.3 and before.miss_deg > after.miss_deg
    assert run("report", path, "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert f"After: {after.miss_px:.1f} px" in page and page.count(": one move") == 2
    assert "Distortion k1" in page and "Distortion p1" not in page and "pan x" not in page


def test_a_mistake_heads_the_report_and_leaves_no_lens(calibrated, tmp_path, run):
    head = deepcopy(calibrated[2])
    bag = bag_of(head, tmp_path, change=lambda read: {**read, "tilt": -read["tilt"]}).close()
    code, text = run("replay", bag, "--out", tmp_path / "out")
    assert code == 1 and "The joint 'tilt' is reversed" in text
    assert os.listdir(tmp_path / "out") == ["report.html"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("is reversed") < page.index("The check")


@pytest.mark.parametrize("has_urdf", [True, False])
def test_degrees_in_joint_states_are_named_and_leave_no_lens(calibrated, tmp_path, run, has_urdf):
    _, readings, (frames,) = still_footage(head := deepcopy(calibrated[2]), SHIFT)
    readings = [(t, {name: np.degrees(rad) for name, rad in read.items()}) for t, read in readings]
    bag = Writer(tmp_path).joints(readings).images(frames, late_s=0.0)
    bag = bag.description(head.urdf()) if has_urdf else bag
    code, text = run("replay", bag.close(), "--out", tmp_path / "out")
    assert code == 1 and "in degrees" in text and os.listdir(tmp_path / "out") == ["report.html"]


def test_a_frame_that_only_tf_static_has_is_found_and_not_exported(calibrated, tmp_path, run):
    head = deepcopy(calibrated[2])
    text = head.urdf().replace(CAMERA_FRAME, "unused")
    bag = bag_of(head, tmp_path / "lacking", text, frame_id="color_optical")
    assert (
        "their frame 'color_optical' is on no joint"
        in run("replay", bag.close(), "--out", tmp_path / "a")[1]
    )
    bag.path = tmp_path / "with"
    bag.static("camera_link", "color", (0, 0, 0, 1)).static(
        "color", "color_optical", (-0.5, 0.5, -0.5, 0.5)
    )
    code, printed = run("replay", bag.close(), "--out", tmp_path / "b")
    assert code == 0 and "color_optical of the robot_description" in printed
    exported = (tmp_path / "b" / "calibrated.urdf").read_text()
    assert "color" not in exported.replace("<color", "") and exported != text


def test_a_urdf_may_be_given_for_a_bag_that_has_none(calibrated, tmp_path, run):
    head, urdf = deepcopy(calibrated[2]), tmp_path / "my robot.urdf"
    _, readings, (frames,) = still_footage(head, SHIFT + 1, 0.45)
    bag = Writer(tmp_path / "bag").joints(readings).images(frames).close()
    urdf.write_text("<robot><xacro:include/></robot>")
    code, printed = run("replay", bag, "--urdf", urdf, "--out", tmp_path / "out")
    assert code == 1 and "my robot.urdf: the robot description is unexpanded xacro" in printed
    urdf.write_text(head.urdf(), "utf-8-sig", newline="\r\n")
    assert run("replay", bag, "--urdf", urdf, "--out", tmp_path / "out")[0] == 0
    assert "<joint" in (tmp_path / "out" / "calibrated.urdf").read_text()


def test_a_result_that_is_not_finished_says_so_in_each_file(tmp_path, run):
    learner, _ = described(8)
    assert learner.calibrated and not learner.progress().done
    learner.save(tmp_path / "early.npz")
    code, text = run("report", tmp_path / "early.npz", "--out", tmp_path / "out")
    assert code == 0 and "not finished" in text
    for name in ("camera_info.yaml", "calibrated.urdf"):
        assert "Not finished" in (tmp_path / "out" / name).read_text()
    assert yaml.safe_load((tmp_path / "out" / "camera_info.yaml").read_text())["image_width"] == 320


CAPPED = """
import resource, sys
from learn_to_look.cli import main, offline
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (40 << 20),) * 2)
sys.exit(main(sys.argv[1:]))
"""


def test_a_memory_cap_gets_one_line(tmp_path):
    for number in range(2):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((5000, 6000, 3), number, np.uint8))
    (tmp_path / "table.csv").write_text("file,pan_deg,tilt_deg\n0.png,0,0\n1.png,10,0")
    words = ["replay", tmp_path / "table.csv", "--out", tmp_path / "out"]
    ended = subprocess.run([sys.executable, "-c", CAPPED, *words], capture_output=True, text=True)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert "out of memory" in ended.stderr.splitlines()[-1]
