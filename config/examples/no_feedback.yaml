# Hobby servos, which do not report where they are. Your own node takes std_msgs/Float64MultiArray
# with two set-points in nominal radians, and makes pulses of them. Its scale need not be right.
#
#   ros2 launch learn_to_look robot.launch.py params_file:=no_feedback.yaml \
#     commands_topic:=/servos/commands

/**/saccade_planner:
  ros__parameters:
    controller: forward
    feedback: false
    # Required. Nothing can feel a stall, so try by hand that the head is free to go this far.
    lower_limits_rad: [-0.7, -0.4]
    upper_limits_rad: [0.7, 0.4]
    # No more than the servos can do under load. The first move, from an unknown pose, is a jump.
    max_speed_rad_s: 1.5
