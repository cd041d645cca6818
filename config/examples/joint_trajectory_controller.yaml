# A head that a ros2_control joint trajectory controller moves. Give this file to your
# controller_manager too, or copy its first two blocks. Then:
#
#   ros2 launch learn_to_look robot.launch.py params_file:=joint_trajectory_controller.yaml \
#     trajectory_topic:=/head_controller/joint_trajectory joint_states_topic:=/joint_states

controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    head_controller:
      type: joint_trajectory_controller/JointTrajectoryController

head_controller:
  ros__parameters:
    # Give the head a controller of its own. Each command replaces a controller's whole trajectory,
    # so on a shared one, with allow_partial_joints_goal, every look would halt the arm.
    joints: [head_pan_joint, head_tilt_joint]
    command_interfaces: [position]
    state_interfaces: [position]
    # Or each trajectory of a stream starts from the measured position, and the head lags.
    interpolate_from_desired_state: true # Humble calls it open_loop_control

/**/saccade_planner:
  ros__parameters:
    joints: [head_pan_joint, head_tilt_joint]
    # Keep inside the limits of the robot's model, or leave both out for a modest window.
    lower_limits_rad: [-1.2, -0.5]
    upper_limits_rad: [1.2, 0.5]
