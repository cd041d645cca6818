# PAL's TIAGo. Stop its head_manager first, or two nodes command the head.
# From pal-robotics/tiago_robot, branch humble-devel. It has not met the hardware.
controller: trajectory
trajectory_topic: /head_controller/joint_trajectory
joints: head_1_joint,head_2_joint
joint_states_topic: /joint_states
description_topic: /robot_description
image_topic: /head_front_camera/rgb/image_raw
camera_frame: head_front_camera_rgb_optical_frame
