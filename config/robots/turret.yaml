# Interbotix's turret with a USB camera, with xsturret_control.launch.py robot_model:=pxxls_cam.
# From Interbotix/interbotix_ros_turrets, branch humble. It has not met the hardware.
controller: interbotix
joint_group_topic: /pxxls_cam/commands/joint_group
joint_group: turret
joints: pan,tilt
joint_states_topic: /pxxls_cam/joint_states
description_topic: /pxxls_cam/robot_description
camera_frame: pxxls_cam/camera_link
fixed_frame: pxxls_cam/base_link
