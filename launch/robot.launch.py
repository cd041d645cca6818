"""A head on a robot: ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0"""

import atexit
import os
import tempfile
from pathlib import Path, PurePosixPath

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration, TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("learn_to_look"), "config")

ARGUMENTS = {
    "robot": (
        "",
        "stretch, tiago, locobot, turret or a file like theirs: fills what is not given.",
    ),
    "port": (
        "",
        "The serial port of Dynamixel or Feetech servos. Empty: another node drives them.",
    ),
    "camera": ("/dev/video0", "The USB cameras to start, unless image_topic is given."),
    "image_topic": ("", "The frames of camera drivers that are started elsewhere."),
    "depth_topic": ("", "Depth that is aligned to the first camera's frames. Empty: none."),
    "detections_topic": ("", "A detector's vision_msgs/Detection2DArray. Empty: none."),
    "target_class": ("", "Of the detections to follow. Empty: follow none."),
    "search_s": ("", "How long to search for a streamed target that is lost. Empty: 0."),
    "joints": ("", "The head's, with commas. Empty: the URDF's, else pan and tilt."),
    "controller": ("", "trajectory, forward, action, stretch or interbotix. Empty: trajectory."),
    "trajectory_topic": ("", "Of a joint trajectory controller. Empty: joint_trajectory."),
    "commands_topic": ("", "Of a forward position controller. Empty: commands."),
    "trajectory_action": ("", "A FollowJointTrajectory action. Empty: follow_joint_trajectory."),
    "joint_group_topic": ("", "Of Interbotix's SDK. Empty: commands/joint_group."),
    "joint_group": ("", "The head's group in Interbotix's SDK. Empty: camera."),
    "joint_states_topic": ("", "With joint_faults beside it. Empty: joint_states."),
    "tf_topic": ("", "With tf_static beside it. Empty: /tf."),
    "camera_frame": ("", "Each camera's optical frame in the URDF, with commas. Empty: no URDF."),
    "flange": ("", "The link that carries an arm's camera, if the URDF lacks that."),
    "marker_link": ("", "A link with an ArUco marker, which the head follows until it is placed."),
    "clearance_m": ("", "How far an arm's links may go from where you put it. Empty: 0.1."),
    "description_topic": ("", "Where the URDF is latched. Empty: robot_description."),
    "world_frame": ("", "A TF frame that stays put while the base drives. Empty: odom."),
    "params_file": ("", "Parameters to lay over config/head.yaml."),
    "calibration_file": ("", "Empty: one for each namespace, in the ROS home folder."),
    "namespace": ("", "One for each head."),
    "calibrate": ("false", "Calibrate at once. The head will move."),
    "tf": ("true", "Publish the calibrated frame, and take targets in other frames."),
    "point_head": ("true", "Serve control_msgs/action/PointHead."),
    "rviz": ("false", "Start RViz."),
    "fixed_frame": ("", "RViz's. Empty: base_link with a URDF, else the estimator's base_frame."),
    "use_sim_time": ("false", "Follow /clock."),
}


# The topics that an argument gives another name.
TOPICS = {
    "trajectory_topic": "joint_trajectory",
    "commands_topic": "commands",
    "joint_group_topic": "commands/joint_group",
    "joint_states_topic": "joint_states",
    "description_topic": "robot_description",
    "tf_topic": "/tf",
}


def start_nodes(context):
    asked = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    defaults = {name: default for name, (default, _) in ARGUMENTS.items()}
    changed = {name: value for name, value in asked.items() if value != defaults[name]}
    given = defaults | TOPICS | preset(asked["robot"]) | changed

    def is_on(name):
        return evaluate_condition_expression(context, [TextSubstitution(text=given[name])])

    def text(name):
        return ParameterValue([TextSubstitution(text=given[name])], value_type=str)

    def chosen(*names):
        """Those that were given. For the others, the parameter files have their say."""
        return {name: text(name) for name in names if given[name]}

    files = [CONFIG / "head.yaml"]
    if given["params_file"]:
        files.append(Path(given["params_file"]).expanduser())
        if not files[-1].is_file():  # launch_ros would warn, and go on without the user's limits
            raise FileNotFoundError(f"params_file: there is no file {files[-1]}")
    sources = camera_sources(given)
    folders = ["", *(f"camera_{number}" for number in range(2, len(sources) + 1))]
    images = [str(PurePosixPath(folder, "image_raw")) for folder in folders]
    image_topics = sources if given["image_topic"] else images
    cameras = list(zip(images, image_topics, strict=True))
    cameras += [tuple(beside(name, "camera_info") for name in pair) for pair in cameras]
    shared = [
        *((topic, given[argument]) for argument, topic in TOPICS.items()),
        ("/tf_static", beside(given["tf_topic"], "tf_static")),
        ("joint_faults", beside(given["joint_states_topic"], "joint_faults")),
    ]

    common = {"use_sim_time": True} if is_on("use_sim_time") else {}  # or the file has its say
    if given["joints"]:
        common["joints"] = given["joints"].replace(",", " ").split()

    pushed = context.launch_configurations.get("ros_namespace", "")
    namespace = PurePosixPath("/", pushed, given["namespace"])

    def node(executable, package="learn_to_look", arguments=(), camera=0, **parameters):
        """A further camera's nodes have a namespace inside the head's, and share its joints."""
        names = [*cameras, *shared]
        if camera:
            own = [*shared, ("head_command", "head_command"), ("image_raw", image_topics[camera])]
            names = [(name, str(namespace / topic)) for name, topic in own]
        return Node(
            package=package,
            executable=executable,
            namespace=str(namespace / folders[camera]),
            arguments=list(arguments),
            parameters=[*files, common | parameters],
            remappings=names,
            output="screen",
            additional_env={"OPENBLAS_NUM_THREADS": "1"},  # small matrices; more threads only spin
            sigterm_timeout="20",  # for the estimator to save
            on_exit=end_if_refused,
        )

    planning = chosen("camera_frame", "flange", "controller", "trajectory_action", "joint_group")
    planning |= chosen("detections_topic", "target_class")
    planning |= {name: float(given[name]) for name in ("clearance_m", "search_s") if given[name]}
    if is_on("calibrate"):
        planning["calibrate_at_start"] = True
    nodes = [
        node("image_subscriber", **chosen("depth_topic")),
        *(node("image_subscriber", camera=camera) for camera in range(1, len(sources))),
        node("estimator", **chosen("calibration_file", "camera_frame", "flange", "marker_link")),
        node("saccade_planner", **planning),
    ]
    if given["port"]:
        nodes.append(node("dynamixel_driver", port=text("port")))
    if not given["image_topic"]:
        for camera, device in enumerate(sources):
            nodes.append(node("v4l2_camera_node", "v4l2_camera", (), camera, video_device=device))
    if is_on("tf"):
        nodes.append(node("tf_adapter", **chosen("world_frame", "camera_frame")))
    if is_on("point_head"):
        nodes.append(node("point_head", **chosen("camera_frame")))
    if is_on("rviz"):
        frame = given["fixed_frame"] or (
            "base_link" if given["camera_frame"] else base_frame(files)
        )
        config = rviz_file(folders[1:]) if folders[1:] else str(CONFIG / "head.rviz")
        arguments = ["--display-config", config, "--fixed-frame", frame]
        nodes.append(node("rviz2", "rviz2", arguments))
    return nodes


def preset(robot):
    """Returns the launch arguments in a robot's file."""
    if not robot:
        return {}
    known = {path.stem: path for path in sorted((CONFIG / "robots").glob("*.yaml"))}
    path = known.get(robot.lower(), Path(robot).expanduser())
    if not path.is_file():
        raise ValueError(f"robot: '{robot}' is no file, and none of {', '.join(known)}")
    arguments = yaml.load(path.read_bytes(), yaml.BaseLoader)  # which keeps every value as text
    if not isinstance(arguments, dict):
        raise ValueError(f"robot: {path} must hold lines of `argument: value`")
    if unknown := [name for name in arguments if name not in ARGUMENTS]:
        raise ValueError(f"robot: {path} has {', '.join(unknown)}, which is no launch argument")
    return {name: ",".join(v) if isinstance(v, list) else v for name, v in arguments.items() if v}


def beside(topic, name):
    return str(PurePosixPath(topic).parent / name)


def camera_sources(given):
    """Each camera's topic, or else its device."""
    name = "image_topic" if given["image_topic"] else "camera"
    sources, frames = (given[each].replace(",", " ").split() for each in (name, "camera_frame"))
    if len(sources) != (len(frames) or 1):
        raise ValueError(
            f"{name} names {len(sources)} cameras and camera_frame {len(frames)}: for several,"
            " list each camera in both, with commas between"
        )
    return sources


def rviz_file(folders):
    """With a picture and an arrow for each further camera."""
    config = yaml.safe_load((CONFIG / "head.rviz").read_text())
    displays = config["Visualization Manager"]["Displays"]
    for display in [each for each in displays if each["Name"] in ("Camera", "Present gaze")]:
        for number, folder in enumerate(folders, 2):
            topic = {**display["Topic"], "Value": f"{folder}/{display['Topic']['Value']}"}
            displays.append({**display, "Name": f"{display['Name']} {number}", "Topic": topic})
    with tempfile.NamedTemporaryFile("w", suffix=".rviz", delete=False) as file:
        yaml.safe_dump(config, file)
    atexit.register(os.unlink, file.name)
    return file.name


def base_frame(files):
    """The estimator's parameter, wherever the files nest it."""
    frames = ["head_base"]
    blocks = [yaml.safe_load(path.read_text()) for path in files]
    for block in blocks:
        if isinstance(block, dict):
            frames += [block["base_frame"]] if "base_frame" in block else []
            blocks += block.values()
    return frames[-1]


def end_if_refused(event, _):
    """A node exits with 2 when it has named a bad parameter or file. That ends the launch."""
    if event.returncode == 2:
        return Shutdown(reason=f"{event.process_name} could not start")
    return None


def generate_launch_description():
    old, new = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"  # from Kilted on
    profile = os.environ.get(new) or os.environ.get(old) or str(CONFIG / "fastdds.xml")
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription(
        [
            *arguments,
            *(SetEnvironmentVariable(name, profile) for name in (old, new)),
            OpaqueFunction(function=start_nodes),
        ]
    )
