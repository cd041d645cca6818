# A head that a ros2_control forward position controller moves. Give this file to your
# controller_manager too, or copy its first two blocks. Then:
#
#   ros2 launch learn_to_look robot.launch.py params_file:=forward_position_controller.yaml \
#     commands_topic:=/head_controller/commands joint_states_topic:=/joint_states

controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    head_controller:
      type: forward_command_controller/ForwardCommandController

head_controller:
  ros__parameters:
    joints: [head_pan_joint, head_tilt_joint]
    interface_name: position

/**/saccade_planner:
  ros__parameters:
    controller: forward
    # Its commands carry no names: it must have just these two joints.
    joints: [head_pan_joint, head_tilt_joint]
    lower_limits_rad: [-1.2, -0.5]
    upper_limits_rad: [1.2, 0.5]
