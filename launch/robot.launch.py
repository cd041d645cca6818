"""A head on a robot: ros2 launch learn_to_look robot.launch.py port:=/dev/ttyUSB0"""

import atexit
import os
import tempfile
from collections import deque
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


class Arguments:
    """The launch arguments: those that were given, else the robot's preset, else the defaults."""

    def __init__(self, context):
        self._context = context
        values = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
        defaults = {name: default for name, (default, _) in ARGUMENTS.items()}
        changed = {name: value for name, value in values.items() if value != defaults[name]}
        self._values = defaults | TOPICS | preset(values["robot"]) | changed

    def __getitem__(self, name):
        return self._values[name]

    def is_on(self, name):
        return evaluate_condition_expression(self._context, [TextSubstitution(text=self[name])])

    def text(self, name):
        """Returns an argument as a parameter that stays text, even if it looks like a number."""
        return ParameterValue([TextSubstitution(text=self[name])], value_type=str)

    def parameters(self, *names):
        """Returns these arguments as parameters. Empty ones are left to the parameter files."""
        return {name: self.text(name) for name in names if self[name]}


class NodeFactory:
    """Makes nodes with the head's namespace, parameter files and remappings."""

    def __init__(self, context, given):
        self.files = parameter_files(given)
        self.sources = camera_sources(given)
        # A further camera's nodes have a namespace inside the head's, and share its joints.
        self.folders = ["", *(f"camera_{number}" for number in range(2, len(self.sources) + 1))]
        self._images = [str(PurePosixPath(folder, "image_raw")) for folder in self.folders]
        self._image_topics = self.sources if given["image_topic"] else self._images
        self._shared_remappings = [
            *((topic, given[argument]) for argument, topic in TOPICS.items()),
            ("/tf_static", beside(given["tf_topic"], "tf_static")),
            ("joint_faults", beside(given["joint_states_topic"], "joint_faults")),
        ]
        self._shared_parameters = {}
        if given.is_on("use_sim_time"):  # otherwise it is left to the parameter files
            self._shared_parameters["use_sim_time"] = True
        if given["joints"]:
            self._shared_parameters["joints"] = names_in(given["joints"])
        pushed = context.launch_configurations.get("ros_namespace", "")
        self._namespace = PurePosixPath("/", pushed, given["namespace"])

    def node(self, executable, package="learn_to_look", arguments=(), camera=0, **parameters):
        return Node(
            package=package,
            executable=executable,
            namespace=str(self._namespace / self.folders[camera]),
            arguments=list(arguments),
            parameters=[*self.files, self._shared_parameters | parameters],
            remappings=self._remappings(camera),
            output="screen",
            additional_env={"OPENBLAS_NUM_THREADS": "1"},  # small matrices; more threads only spin
            sigterm_timeout="20",  # for the estimator to save
            on_exit=end_if_refused,
        )

    def _remappings(self, camera):
        if camera == 0:
            images = list(zip(self._images, self._image_topics, strict=True))
            camera_infos = [
                (beside(name, "camera_info"), beside(topic, "camera_info"))
                for name, topic in images
            ]
            return [*images, *camera_infos, *self._shared_remappings]
        # Absolute names, since these topics are outside a further camera's own namespace.
        remappings = [
            *self._shared_remappings,
            ("head_command", "head_command"),
            ("image_raw", self._image_topics[camera]),
        ]
        return [(name, str(self._namespace / topic)) for name, topic in remappings]


def start_nodes(context):
    given = Arguments(context)
    factory = NodeFactory(context, given)
    node = factory.node
    nodes = [node("image_subscriber", **given.parameters("depth_topic"))]
    for camera in range(1, len(factory.sources)):
        nodes.append(node("image_subscriber", camera=camera))
    estimating = given.parameters("calibration_file", "camera_frame", "flange", "marker_link")
    nodes.append(node("estimator", **estimating))
    nodes.append(node("saccade_planner", **planner_parameters(given)))
    if given["port"]:
        nodes.append(node("dynamixel_driver", port=given.text("port")))
    if not given["image_topic"]:
        for camera, device in enumerate(factory.sources):
            nodes.append(
                node("v4l2_camera_node", "v4l2_camera", camera=camera, video_device=device)
            )
    if given.is_on("tf"):
        nodes.append(node("tf_adapter", **given.parameters("world_frame", "camera_frame")))
    if given.is_on("point_head"):
        nodes.append(node("point_head", **given.parameters("camera_frame")))
    if given.is_on("rviz"):
        frame = fixed_frame(given, factory.files)
        config = rviz_file(factory.folders[1:], rviz_view(given))
        arguments = ["--display-config", config, "--fixed-frame", frame]
        nodes.append(node("rviz2", "rviz2", arguments))
    return nodes


def parameter_files(given):
    """Returns the shipped parameter file, and after it the user's if there is one."""
    if not given["params_file"]:
        return [CONFIG / "head.yaml"]
    path = Path(given["params_file"]).expanduser()
    if not path.is_file():  # launch_ros would warn, and go on without the user's limits
        raise FileNotFoundError(f"params_file: there is no file {path}")
    return [CONFIG / "head.yaml", path]


def planner_parameters(given):
    parameters = given.parameters(
        "camera_frame",
        "flange",
        "controller",
        "trajectory_action",
        "joint_group",
        "detections_topic",
        "target_class",
    )
    for name in ("clearance_m", "search_s"):
        if given[name]:
            parameters[name] = float(given[name])
    if given.is_on("calibrate"):
        parameters["calibrate_at_start"] = True
    return parameters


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
    return {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in arguments.items()
        if value
    }


def beside(topic, name):
    """Returns the topic of that name in another topic's namespace."""
    return str(PurePosixPath(topic).parent / name)


def names_in(text):
    return text.replace(",", " ").split()


def camera_sources(given):
    """Returns each camera's topic, or else its device."""
    name = "image_topic" if given["image_topic"] else "camera"
    sources = names_in(given[name])
    frames = names_in(given["camera_frame"])
    if len(sources) != max(len(frames), 1):
        raise ValueError(
            f"{name} names {len(sources)} cameras and camera_frame {len(frames)}: for several,"
            " list each camera in both, with commas between"
        )
    return sources


def rviz_view(given):
    """Returns how RViz's view differs from that of a bare head, whose fixed frame is its pivot."""
    if given["flange"]:
        return {"Distance": 1.6, "Focal Point": {"X": 0.3, "Y": 0, "Z": 0.25}, "Yaw": 4.4}
    if given["camera_frame"]:
        return {"Distance": 3.5, "Focal Point": {"X": 0.4, "Y": 0, "Z": 1.0}, "Yaw": 3.5}
    return {}


def rviz_file(folders, view):
    """Returns the path of RViz's configuration, with a picture and an arrow for each camera.

    `folders` are the namespaces of the cameras after the first.
    """
    if not (folders or view):
        return str(CONFIG / "head.rviz")
    config = yaml.safe_load((CONFIG / "head.rviz").read_text())
    config["Visualization Manager"]["Views"]["Current"].update(view)
    displays = config["Visualization Manager"]["Displays"]
    per_camera = [display for display in displays if display["Name"] in ("Camera", "Present gaze")]
    for display in per_camera:
        for number, folder in enumerate(folders, 2):
            topic = {**display["Topic"], "Value": f"{folder}/{display['Topic']['Value']}"}
            displays.append({**display, "Name": f"{display['Name']} {number}", "Topic": topic})
    with tempfile.NamedTemporaryFile("w", suffix=".rviz", delete=False) as file:
        yaml.safe_dump(config, file)
    atexit.register(os.unlink, file.name)
    return file.name


def fixed_frame(given, files):
    """Returns RViz's fixed frame."""
    if given["fixed_frame"]:
        return given["fixed_frame"]
    return "base_link" if given["camera_frame"] else base_frame(files)


def base_frame(files):
    """Returns the estimator's `base_frame`, wherever the files nest it. The last one found wins."""
    frame = "head_base"
    blocks = deque(yaml.safe_load(path.read_text()) for path in files)
    while blocks:
        block = blocks.popleft()
        if isinstance(block, dict):
            frame = block.get("base_frame", frame)
            blocks.extend(block.values())
    return frame


def end_if_refused(event, _):
    """Ends the launch if a node exits with 2, which it does for a bad parameter or file."""
    if event.returncode == 2:
        return Shutdown(reason=f"{event.process_name} could not start")
    return None


def generate_launch_description():
    old_variable = "FASTRTPS_DEFAULT_PROFILES_FILE"
    new_variable = "FASTDDS_DEFAULT_PROFILES_FILE"  # from Kilted on
    users_profile = os.environ.get(new_variable) or os.environ.get(old_variable)
    profile = users_profile or str(CONFIG / "fastdds.xml")
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription(
        [
            *arguments,
            SetEnvironmentVariable(old_variable, profile),
            SetEnvironmentVariable(new_variable, profile),
            OpaqueFunction(function=start_nodes),
        ]
    )
