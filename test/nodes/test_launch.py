"""The launch files, as `ros2 launch` runs them, and the RViz configuration."""

import importlib.util
import shutil
from pathlib import Path

import pytest
import yaml
from robot import Robot

# isort: split
from learn_to_look_interfaces.srv import LookAt
from rclpy.time import Time

CONFIG = Path(__file__).parents[2] / "config"
ELSEWHERE = dict.fromkeys(["simulator", "image_subscriber", "estimator", "saccade_planner"])

needs_launch = pytest.mark.skipif(
    not (shutil.which("ros2") and importlib.util.find_spec("ros2launch")),
    reason="needs ros2 launch and launch_ros, which have no wheels: source a ROS 2 installation",
)


def launch(ros, name, **arguments):
    adapters = {"tf": "tf2_ros", "point_head": "control_msgs"}
    arguments |= {key: bool(importlib.util.find_spec(module)) for key, module in adapters.items()}
    words = [f"{key}:={value}" for key, value in arguments.items()]
    return ros.run(["ros2", "launch", "--noninteractive", "learn_to_look", name, *words])


def parameters(folder, **values):
    path = folder / "my head.yaml"
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
    return path


@needs_launch
@pytest.mark.parametrize("dynamixel", [False, True])
def test_the_simulation_calibrates_when_asked_to_and_saves_at_ctrl_c(ros, tmp_path, dynamixel):
    launched = launch(
        ros,
        "simulation.launch.py",
        head="small",
        dynamixel=dynamixel,
        calibrate=True,
        calibration_file=tmp_path / "kept.npz",
        params_file=parameters(tmp_path, window_rad=[0.5, 0.3]),
    )
    robot = Robot(ros, "simulation", **ELSEWHERE)
    ros.wait_until(lambda: "the calibration has ended" in launched.log, "the calibration", 200)
    assert robot.look(kind=LookAt.Request.DIRECTION, x=1.0, y=0.2).measured_error_rad < 0.01
    assert robot.alpha[-1].upper_limits_rad == pytest.approx([0.5, 0.3], abs=0.01)
    assert ("dynamixel_driver" in ros.node.get_node_names()) == dynamixel
    assert launched.interrupt() == 0
    assert (tmp_path / "kept.npz").exists()
    assert "process has died" not in launched.log


@needs_launch
def test_one_launch_runs_a_humanoids_two_cameras_through_the_driver(ros, tmp_path):
    tf2_ros = pytest.importorskip("tf2_ros")
    small = parameters(tmp_path, size=[320, 240], frame_rate_hz=15.0)
    arguments = {"head": "humanoid", "dynamixel": True, "calibrate": True, "params_file": small}
    launched = launch(ros, "simulation.launch.py", **arguments)
    ends = "the calibration has ended", "process has died"
    ros.wait_until(lambda: any(each in launched.log for each in ends), "the calibration", 300)
    assert "process has died" not in launched.log
    tree = tf2_ros.Buffer()
    tf2_ros.TransformListener(tree, ros.node)
    frames = "right_optical_frame", "simulation/calibrated_optical_frame_2", Time()
    ros.wait_until(lambda: tree.can_transform(*frames), "the second camera's calibrated frame")
    assert abs(tree.lookup_transform(*frames).transform.translation.x) < 0.01


@needs_launch
def test_the_physics_calibrates_and_looks_and_tf_has_each_pictures_stamp(ros):
    pytest.importorskip("mujoco")
    tf2_ros = pytest.importorskip("tf2_ros")
    launched = launch(ros, "simulation.launch.py", physics=True, calibrate=True)
    robot = Robot(ros, "simulation", **ELSEWHERE)
    ros.wait_until(lambda: "the calibration has ended" in launched.log, "the calibration", 300)
    assert "the calibration has ended: the expected miss" in launched.log
    tree = tf2_ros.Buffer()
    tf2_ros.TransformListener(tree, ros.node)
    frames = "link_head", "simulation/calibrated_optical_frame"
    ros.wait_until(lambda: tree.can_transform(*frames, Time()), "the calibrated frame")
    first = len(robot.truth) + 2
    assert robot.look(x=300.0, y=80.0, tolerance_px=2.0).status == LookAt.Response.REACHED
    for truth in robot.truth[first:]:
        stamp = Time.from_msg(truth.header.stamp)
        ros.wait_until(lambda s=stamp: tree.can_transform(*frames, s), "a picture's stamp")


@needs_launch
def test_the_arm_says_how_far_it_will_go_and_calibrates(ros):
    pytest.importorskip("mujoco")
    launched = launch(ros, "simulation.launch.py", head="arm", calibrate=True, clearance_m=0.08)
    ros.wait_until(lambda: "the calibration has ended" in launched.log, "the calibration", 300)
    assert "no link will go further than 8 cm" in launched.log
    assert "the calibration has ended: the expected miss" in launched.log


@needs_launch
def test_a_preset_gives_the_launch_its_robots_names_unless_they_are_given(ros):
    pytest.importorskip("control_msgs")
    ros.start("simulator", joints=["joint_head_pan", "joint_head_tilt"], head="service")
    arguments = {"camera_frame": "camera_optical_frame", "tf_topic": "/bot/tf"}
    launched = launch(ros, "robot.launch.py", robot="stretch", **arguments)
    action = "/stretch_controller/follow_joint_trajectory/_action/status"
    for topic in ("/camera/color/image_raw", "/stretch/joint_states", action, "/bot/tf_static"):
        ros.wait_until(lambda name=topic: ros.node.count_subscribers(name), topic)
    assert "process has died" not in launched.log


@needs_launch
def test_a_bad_parameter_or_a_missing_file_ends_the_launch(ros, tmp_path):
    files = {
        "'max_speed_rad_s' must be": parameters(tmp_path, max_speed_rad_s=99),
        "no file": "absent.yaml",
    }
    for words, path in files.items():
        launched = launch(ros, "robot.launch.py", image_topic="image_raw", params_file=path)
        launched.process.wait(60)
        assert words in launched.log
        ros.processes.remove(launched)  # nodes that it interrupted while importing leave tracebacks


def test_one_process_runs_the_papers_model_and_publishes_what_rviz_reads(ros):
    manager = yaml.safe_load((CONFIG / "head.rviz").read_text())["Visualization Manager"]
    kinds = {"Image": "Image", "PointCloud2": "PointCloud2", "Pose": "PoseStamped"}
    kinds["PoseArray"] = "PoseArray"
    ros.start("all_in_one", "eye", arguments=["--simulate"], head="small", model="planar")
    robot = Robot(ros, "eye", **ELSEWHERE)
    robot.wait_until_at_rest()
    for display in (each for each in manager["Displays"] if "Topic" in each):
        topic = display["Topic"]
        name = robot.name(topic["Value"])
        (publisher,) = ros.wait_until(lambda n=name: ros.node.get_publishers_info_by_topic(n), name)
        assert publisher.topic_type.split("/")[-1] == kinds[display["Class"].split("/")[1]]
        durability = topic["Durability Policy"].upper().replace(" ", "_")
        assert publisher.qos_profile.durability.name == durability
    assert ros.node.count_subscribers(robot.name(manager["Tools"][-1]["Topic"])) == 1
    ros.wait_until(lambda: robot.alpha, "alpha")
    assert manager["Global Options"]["Fixed Frame"] == robot.alpha[-1].header.frame_id
    assert robot.calibrate(max_fixations=4).message.startswith("after 4 fixations")
    assert (robot.alpha[-1].model, any(robot.alpha[-1].mean)) == ("planar", True)
