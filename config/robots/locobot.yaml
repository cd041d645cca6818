# Interbotix's LoCoBot, with xslocobot_control.launch.py and use_camera:=true.
# From Interbotix/interbotix_ros_rovers, branch humble. It has not met the hardware.
controller: interbotix
joint_group_topic: /locobot/commands/joint_group
joint_group: camera
joints: pan,tilt
joint_states_topic: /locobot/dynamixel/joint_states
description_topic: /locobot/robot_description
image_topic: /locobot/camera/color/image_raw
camera_frame: camera_color_optical_frame # the RealSense's driver has it on /tf_static
fixed_frame: locobot/base_link
