"""The running nodes on a simulated robot that drives and has a URDF."""

import importlib.util
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from learn_to_look_interfaces.srv import LookAt, UseFile
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from benchmark.common import print_table, rms
from learn_to_look.nodes.client import HeadClient
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.simulator import HEADS
from learn_to_look.simulator.chain import Chain
from learn_to_look.testing.sandbox import Sandbox
from learn_to_look.testing.simulated_robot import SimulatedRobot, walking_face
from learn_to_look.testing.stereo import rectification_errors

_TOLERANCE_DEG = 0.25
_STEP_M = 0.1  # the most that a drive goes each way
_TURNS_DEG = (1, 5, 30)  # the most that it turns: one of these is drawn for each drive
_HOMEWARD = 0.3  # of the way back to its start, in each drive: it keeps clear of the furniture
_CAMERA = {"size": (320, 240), "frame_rate_hz": 20.0}  # or rendering it would fill a slow core
_GRIPPER_M = 0.4
_SPOT_M = (2.0, 0.8, 1.2)  # in the base frame at the start
_HOLDING_S = 3.0  # at each velocity


def driving(quick: bool) -> None:
    """Measures looks at random pixels, with a drive before each."""

    header = [
        "odometry",
        "depth",
        "looks",
        "not calibrated",
        "reached",
        "falsely",
        "median miss, deg",
        "moves",
        "focal length moved",
        "its error before",
        "after",
    ]
    cases = (_best_odometry(), True), (_best_odometry(), False), ("none", False)
    count = 20 if quick else 200
    rows = (_driving_row(odometry, has_depth, count) for odometry, has_depth in cases)
    print_table("A base that drives", header, rows)


def _driving_row(odometry: str, has_depth: bool, count: int) -> list[object]:
    with _robot(odometry, has_depth=has_depth) as (robot, _):
        lenses = robot.listen(CameraInfo, "calibrated/camera_info", qos.LATCHED)
        robot.sandbox.wait_until(lambda: lenses, "the lens")
        rng = np.random.default_rng(0)
        home = robot.head.base_pose[:3, 3]
        looks = []
        for _ in range(count):
            step_m = _HOMEWARD * robot.head.to_base(home)[:2] + rng.uniform(-1, 1, 2) * _STEP_M
            robot.drive(*step_m, rng.choice(_TURNS_DEG) * rng.uniform(-1, 1))
            robot.wait_until_at_rest()
            looks.append(_look_at_random_pixel(robot, rng))
        statuses, misses_deg, moves = np.transpose(looks)
        reached = statuses == LookAt.Response.REACHED
        focal_px = np.array([lens.k[0] for lens in lenses])
        focal_errors = focal_px / robot.head.lens.focal_px - 1
        return [
            {"tf": "TF", "topic": "base_pose", "none": "none"}[odometry],
            "yes" if has_depth else "no",
            len(looks),
            np.sum(statuses == LookAt.Response.NOT_CALIBRATED),
            f"{reached.mean():.1%}",
            np.sum(misses_deg[reached] > 2 * _TOLERANCE_DEG),
            f"{np.median(misses_deg):.2f}",
            f"{moves.mean():.1f}",
            f"{np.abs(focal_px / focal_px[0] - 1).max():.2%}",
            f"{focal_errors[0]:+.2%}",
            f"{focal_errors[-1]:+.2%}",
        ]


def _look_at_random_pixel(
    robot: SimulatedRobot, rng: np.random.Generator
) -> tuple[int, float, int]:
    """Returns the status, the true miss in degrees and the moves of a look within reach."""
    while True:
        pixel = rng.uniform(0.1, 0.9, 2) * robot.head.spec.size
        answer, miss_deg = robot.look_at_pixel(*pixel, tolerance_rad=np.radians(_TOLERANCE_DEG))
        if answer.status != LookAt.Response.UNREACHABLE:
            return answer.status, miss_deg, answer.moves


def holding(quick: bool) -> None:
    """Measures how well the follow action holds a spot of the room, from when the base sets off."""
    with _robot(_best_odometry()) as (robot, _), HeadClient() as client:
        head = robot.head
        T_odom_room = np.linalg.inv(robot.head.base_pose)
        for pixel, point in robot.sightings(np.random.default_rng(0)):
            assert robot.observe_point(pixel, point).success
        spot = head.to_room(_SPOT_M)

        def row(forward_m_s: float, turn_deg_s: float) -> list[object]:
            time.sleep(1)
            frames = len(robot.truth)
            poses = len(robot.base_truth)
            robot.set_velocity(forward_m_s, turn_deg_s)
            time.sleep(_HOLDING_S)
            angles_at = {nanoseconds(truth.exposed): truth.angles for truth in robot.truth[frames:]}
            misses_deg = []
            for base in robot.base_truth[poses:]:
                angles = angles_at.get(nanoseconds(base.header.stamp))
                if angles:
                    head.base_pose = transform_of(base.pose)
                    misses_deg.append(head.miss_deg(head.to_base(spot), np.array(angles)))
            robot.set_velocity(0, 0)
            figures = rms(misses_deg), np.median(misses_deg), max(misses_deg)
            return [forward_m_s, turn_deg_s, *(f"{figure:.2f}" for figure in figures)]

        with client.follow_point(*T_odom_room[:3] @ (*spot, 1), Header(frame_id="odom")) as goal:
            rows = [row(*velocity) for velocity in ((0, 20), (0, -20), (0.3, 0), (-0.3, 0))]
            assert not goal.result, goal.result.message
    header = ["forward, m/s", "turning, deg/s", "RMS miss, deg", "median", "largest"]
    print_table("A spot of the room, from a base that moves", header, rows)


def gripper(quick: bool) -> None:
    """Measures one move to each of some points near the lens, without and with known points.

    With tf2, all points are given in `odom`.
    """
    odometry = _best_odometry()
    with _robot(odometry) as (robot, _):
        head = robot.head
        rng = np.random.default_rng(0)
        frame = "odom" if odometry == "tf" else ""
        start = head.base_pose
        robot.drive(0.1, 0.1, 20)
        robot.wait_until_at_rest()
        robot.true_angles()
        T_frame_base = np.linalg.solve(start, head.base_pose) if frame else np.eye(4)

        def row(name: str) -> list[object]:
            looks = []
            for angles in rng.uniform((-0.8, -0.2), (0.8, 0.6), (8 if quick else 30, 2)):
                point = head.point_at_pixel(head.lens.middle, angles, _GRIPPER_M)
                answer, _ = robot.look_at_point(
                    T_frame_base[:3] @ (*point, 1), header=Header(frame_id=frame)
                )
                miss_deg = head.miss_deg(point, robot.true_angles())
                looks.append((miss_deg, np.degrees(answer.predicted_error_rad)))
            misses_deg, stated_deg = np.transpose(looks)
            figures = rms(misses_deg), misses_deg.max(), np.median(stated_deg)
            return [name, *(f"{figure:.2f}" for figure in figures)]

        rows = [row("none")]
        for pixel, point in robot.sightings(rng):
            answer = robot.observe_point(pixel, T_frame_base[:3] @ (*point, 1), frame)
            assert answer.success, answer.message
        rows.append(row("six"))
    header = ["known points", "RMS miss, deg", "largest, deg", "predicted, deg"]
    print_table(f"A gripper at {_GRIPPER_M} m, in {frame or 'the base frame'}", header, rows)


def eyes(quick: bool) -> None:
    """Measures how a humanoid calibrates from nothing, verges on near points and follows a face."""

    def row(seed: int) -> list[object]:
        with _robot("none", "humanoid", seed) as (robot, calibrating_s):
            head = robot.head
            rng = np.random.default_rng(seed)
            for pixel, point in robot.sightings(rng):
                answer = robot.observe_point(pixel, point)
                assert answer.success, answer.message
            misses_deg = []
            for neck in rng.uniform((-0.7, -0.25), (0.7, 0.4), (8 if quick else 20, 2)):
                point = head.point_at_pixel(head.lens.middle, np.r_[neck, 0, 0, 0, 0], _GRIPPER_M)
                misses_deg.append(robot.look_at_point(point)[1])
            robot.look_at_point(walking_face(0))
            following_deg = [
                [head.miss_deg(walking_face(time_s), angles, eye) for eye in (0, 1)]
                for time_s, angles in robot.show_target(walking_face, 10.0)
                if time_s > 1
            ]
            figures = rms(misses_deg), max(misses_deg), *map(rms, np.transpose(following_deg))
            return [seed, f"{calibrating_s:.1f}", *(f"{figure:.2f}" for figure in figures)]

    header = ["seed", "calibrating, s", "verging, RMS deg", "largest", "face, left", "face, right"]
    print_table("A neck and two eyes", header, map(row, range(1 if quick else 3)))


def stereo(quick: bool) -> None:
    """Measures how the two exported files rectify points from 0.4 to 10 m."""

    def row(seed: int) -> list[object]:
        with _robot("none", "stereo", seed) as (robot, _):
            message = robot.call(UseFile, "export_camera_info").message
            paths = message.removeprefix("wrote ").split(" and ")
            rows_px, depths = rectification_errors(robot.head, paths)
            figures = rms(rows_px), np.abs(rows_px).max()
            return [seed, *(f"{figure:.2f}" for figure in figures), f"{np.median(depths):+.1%}"]

    header = ["seed", "vertical disparity, RMS px", "largest", "median error of depth"]
    print_table("A stereo pair", header, map(row, range(1 if quick else 3)))


def _best_odometry() -> str:
    return "tf" if importlib.util.find_spec("tf2_ros") else "topic"


@contextmanager
def _robot(
    odometry: str, head: str = "service", seed: int = 0, has_depth: bool = False
) -> Iterator[tuple[SimulatedRobot, float]]:
    """Yields a calibrated robot in the furnished room, and the seconds that calibrating took."""
    urdf = {"camera_frame": ",".join(Chain(HEADS[head]).cameras)}
    simulator = {"head": head, "furnished": True, "odometry": odometry, "seed": seed, **_CAMERA}
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        robot = SimulatedRobot(
            sandbox,
            simulator={**simulator, "depth": has_depth},
            image_subscriber={"depth_topic": "depth/image_raw"} if has_depth else {},
            estimator=urdf,
            saccade_planner={**urdf, "seed": seed},
            tf_adapter={} if odometry == "tf" else None,
        )
        robot.wait_until_at_rest()
        start_s = time.monotonic()
        result = robot.calibrate()
        assert result.success, result.message
        yield robot, time.monotonic() - start_s
