# Hello Robot's Stretch, with stretch_driver in its position mode and the head's RealSense running.
# From hello-robot/stretch_ros2, branch humble. It has not met the hardware.
controller: stretch
trajectory_action: /stretch_controller/follow_joint_trajectory
joints: joint_head_pan,joint_head_tilt
joint_states_topic: /stretch/joint_states
description_topic: /robot_description
image_topic: /camera/color/image_raw
camera_frame: camera_color_optical_frame
