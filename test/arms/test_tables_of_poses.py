"""`replay` and `check` on a table of an arm's pictures."""

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from wrists import jogged, quaternions, wrist, write_table

from learn_to_look.cli import main
from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.storage.poses import POSES, flange_poses
from learn_to_look.storage.table import TableError, read_table
from learn_to_look.testing.wrist import FLANGE, JOINTS, START, URDF

pytestmark = [pytest.mark.xdist_group("poses"), pytest.mark.slow]

MATRIX = ",".join(f"r{row}{column}" for row in "123" for column in "123")
FORMS = {
    "qx,qy,qz,qw": lambda turn: turn.as_quat(),
    "qw,qx,qy,qz": lambda turn: np.roll(turn.as_quat(), 1),
    "rx_rad,ry_rad,rz_rad": lambda turn: turn.as_rotvec(),
    "roll_deg,pitch_deg,yaw_deg": lambda turn: turn.as_euler("xyz", degrees=True),
    "Yaw (rad),Pitch (rad),Roll (rad)": lambda turn: turn.as_euler("ZYX"),
    MATRIX: lambda turn: turn.as_matrix().ravel(),
}


@pytest.fixture(scope="module")
def shots():
    arm, postures = wrist(), jogged()
    poses = np.array([arm.link_pose(FLANGE, each) for each in postures])
    return arm, [arm.look(each) for each in postures], poses


def rows_in(form, poses, units_per_m=1):
    return [[*units_per_m * T[:3, 3], *FORMS[form](Rotation.from_matrix(T[:3, :3]))] for T in poses]


def replay(table, *flags):
    return main(["replay", str(table), "--out", str(table.parent / "out"), *map(str, flags)])


def written(folder, name="hand_eye.yaml"):
    content = yaml.safe_load((folder / "out" / name).read_text())
    turn, place = content["transform"]["rotation"], content["transform"]["translation"]
    rotation = Rotation.from_quat([turn[axis] for axis in "xyzw"]).as_matrix()
    return content, rigid(rotation, np.array([place[axis] for axis in "xyz"]))


@pytest.mark.parametrize(("unit", "units_per_m"), [("m", 1), ("mm", 1000)])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_poses(shots, tmp_path, form, unit, units_per_m):
    _, frames, poses = shots
    header, rows = f"x_{unit},y_{unit},z_{unit},{form}", rows_in(form, poses[:2], units_per_m)
    table = read_table(write_table(tmp_path, frames[:2], rows, header), POSES)
    assert flange_poses(table) == pytest.approx(poses[:2], abs=1e-6)


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        ("x_m;y_m;z_m;qx;qy;qz;qw", "400;0;300;0;0;0;1", "name the columns x_mm"),
        ("x_mm;y_mm;z_mm;qx;qy;qz;qw", "0.4;0;0.3;0;0;0;1", "name the columns x_m,"),
        ("x_mm;y_mm;z_mm;qx;qy;qz;qw", "1,200;0;300.5;0;0;0;1", "between its thousands"),
        ("x_m;y_m;z_m;qx;qy;qz;qw", "0.4;0;0.3;1;0;0;1", "line 3 does not hold a quaternion"),
        ("x_m;y_m;z_m;qx;qy;qz;qw", "400 mm;0;0.3;0;0;0;1", "is not a number of metres"),
        ("x;y;z;qx;qy;qz;qw", "0.4;0;0.3;0;0;0;1", "missing: x_m, y_m, z_m"),
        ("x_m;y_m;z_m;rx_rad;ry_rad;rz_rad;note", "0.4;0;0.3;179;0;0;", "end its heading in _deg"),
    ],
)
def test_numbers_that_cannot_be_meant_are_named(tmp_path, header, row, words):
    (path := tmp_path / "poses.csv").write_text(f"file;{header}\na.png;0;0;0;0;0;0;1\nb.png;{row}")
    with pytest.raises(TableError, match=words):
        flange_poses(read_table(path, POSES))


def test_a_table_gives_the_mount_in_each_form_and_check_tells_a_knock(shots, tmp_path, capsys):
    arm, frames, poses = shots
    table = write_table(tmp_path, frames, map(quaternions, poses))
    assert not replay(table)
    content, mount = written(tmp_path)
    off_deg, off_mm = arm.mount_error(mount)
    assert off_deg < min(0.15, 3 * np.degrees(content["sigma_rad"]))
    assert off_mm < min(1.5, 3e3 * content["sigma_m"])
    assert f"--x {mount[0, 3]:.6f}" in content["publisher"]
    theirs, same = written(tmp_path, "hand_eye.calib")
    assert set(theirs) == {"parameters", "transform"} and (same == mount).all()
    assert "landmarks" in (tmp_path / "out" / "report.html").read_text()

    check = ["check", str(table), "--calibration", str(tmp_path / "out")]
    assert not main(check)
    knocked = wrist()
    knocked.T_flange_camera = arm.T_flange_camera @ rigid(exp(np.radians([2, 0, 1])), np.zeros(3))
    write_table(tmp_path, map(knocked.look, jogged()), map(quaternions, poses))
    assert main(check) == 1
    assert "further off" in capsys.readouterr().out

    before = (tmp_path / "out" / "hand_eye.yaml").read_bytes()
    assert replay(write_table(tmp_path, frames[::-1], map(quaternions, poses))) == 1
    assert (tmp_path / "out" / "hand_eye.yaml").read_bytes() == before


def test_with_a_urdf_it_takes_the_joints(shots, tmp_path):
    arm, frames, _ = shots
    (urdf := tmp_path / "arm.urdf").write_text(URDF)
    header = ",".join(f"{joint}_deg" for joint in JOINTS)
    table = write_table(tmp_path, frames, np.degrees(jogged()), header)
    assert not replay(table, "--urdf", urdf, "--flange", FLANGE)
    content, mount = written(tmp_path)
    assert content["parent_frame"] == FLANGE and max(arm.mount_error(mount)) < 1
    assert "camera_optical_frame" in (tmp_path / "out" / "calibrated.urdf").read_text()


@pytest.mark.parametrize(
    ("form", "stated", "is_inverted", "words"),
    [
        ("qx,qy,qz,qw", "qx,qy,qz,qw", True, "the poses are inverted"),
        ("qw,qx,qy,qz", "qx,qy,qz,qw", False, "rename qx, qy, qz, qw to qw, qx, qy, qz"),
        ("rx_rad,ry_rad,rz_rad", "roll_rad,pitch_rad,yaw_rad", False, "a rotation vector"),
        ("rx_rad,ry_rad,rz_rad", "rx_deg,ry_deg,rz_deg", False, "the angles are radians"),
    ],
)
def test_poses_that_are_not_as_stated_are_named(
    shots, tmp_path, capsys, form, stated, is_inverted, words
):
    _, frames, poses = shots
    rows = rows_in(form, np.linalg.inv(poses) if is_inverted else poses)
    assert replay(write_table(tmp_path, frames, rows, f"x_m,y_m,z_m,{stated}")) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out" / "hand_eye.yaml").exists()


@pytest.mark.parametrize("words", ["no turns", "about one axis", "about one point"])
def test_moves_that_cannot_show_the_mount_are_named(tmp_path, capsys, words):
    arm = wrist()
    postures = jogged(
        9, (0, 0, 0, 0.25, 0.2, 0.5) if "point" in words else (0, 0.1, 0.1, 0, 0.2, 0)
    )
    if words == "no turns":
        postures[:, 4] = START[4] - (postures - START)[:, 1:3].sum(1)
    poses = [arm.link_pose(FLANGE, each) for each in postures]
    assert replay(write_table(tmp_path, map(arm.look, postures), map(quaternions, poses))) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out" / "hand_eye.yaml").exists()
