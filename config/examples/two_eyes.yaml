# Two cameras on four Dynamixel servos that share one port. Only one launch names the port.
#
#   ros2 launch learn_to_look robot.launch.py params_file:=two_eyes.yaml port:=/dev/ttyUSB0 \
#     namespace:=left camera:=/dev/video0 \
#     trajectory_topic:=/joint_trajectory joint_states_topic:=/joint_states
#   ros2 launch learn_to_look robot.launch.py params_file:=two_eyes.yaml \
#     namespace:=right camera:=/dev/video2 \
#     trajectory_topic:=/joint_trajectory joint_states_topic:=/joint_states

/**/dynamixel_driver:
  ros__parameters:
    joints: [left_pan, left_tilt, right_pan, right_tilt]
    ids: [1, 2, 3, 4]

/left/saccade_planner:
  ros__parameters:
    joints: [left_pan, left_tilt]

/left/estimator:
  ros__parameters:
    base_frame: left_eye_base

/right/saccade_planner:
  ros__parameters:
    joints: [right_pan, right_tilt]

/right/estimator:
  ros__parameters:
    base_frame: right_eye_base
