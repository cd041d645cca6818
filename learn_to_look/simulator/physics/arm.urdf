<?xml version="1.0"?>
<!-- A made-up arm of six joints. Its camera is left out, as in most arms' own descriptions. -->
<robot name="arm">
  <link name="base_link">
    <visual><origin xyz="0 0 0.06"/><geometry><cylinder radius="0.06" length="0.12"/></geometry></visual>
    <collision><origin xyz="0 0 0.06"/><geometry><cylinder radius="0.06" length="0.12"/></geometry></collision>
  </link>
  <joint name="waist" type="revolute">
    <parent link="base_link"/><child link="shoulder_link"/>
    <origin xyz="0 0 0.12"/><axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="150" velocity="2"/>
  </joint>
  <link name="shoulder_link">
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.05" length="0.08"/></geometry></visual>
    <collision><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.05" length="0.08"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="shoulder_link"/><child link="upper_arm_link"/>
    <origin xyz="0 0 0.08"/><axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" effort="150" velocity="2"/>
  </joint>
  <link name="upper_arm_link">
    <visual><origin xyz="0 0 0.18"/><geometry><cylinder radius="0.04" length="0.36"/></geometry></visual>
    <collision><origin xyz="0 0 0.18"/><geometry><cylinder radius="0.04" length="0.36"/></geometry></collision>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm_link"/><child link="forearm_link"/>
    <origin xyz="0 0 0.36"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" effort="150" velocity="2"/>
  </joint>
  <link name="forearm_link">
    <visual><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.035" length="0.16"/></geometry></visual>
    <collision><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.035" length="0.16"/></geometry></collision>
  </link>
  <joint name="forearm_roll" type="revolute">
    <parent link="forearm_link"/><child link="wrist_link"/>
    <origin xyz="0 0 0.16"/><axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="150" velocity="2"/>
  </joint>
  <link name="wrist_link">
    <visual><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.03" length="0.16"/></geometry></visual>
    <collision><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.03" length="0.16"/></geometry></collision>
  </link>
  <joint name="wrist_pitch" type="revolute">
    <parent link="wrist_link"/><child link="hand_link"/>
    <origin xyz="0 0 0.16"/><axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" effort="150" velocity="2"/>
  </joint>
  <link name="hand_link">
    <visual><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.028" length="0.07"/></geometry></visual>
    <collision><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.028" length="0.07"/></geometry></collision>
  </link>
  <joint name="wrist_roll" type="revolute">
    <parent link="hand_link"/><child link="flange_link"/>
    <origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="150" velocity="2"/>
  </joint>
  <link name="flange_link">
    <visual><origin xyz="0 0 0.01"/><geometry><cylinder radius="0.028" length="0.02"/></geometry></visual>
    <collision><origin xyz="0 0 0.01"/><geometry><cylinder radius="0.028" length="0.02"/></geometry></collision>
  </link>
  <link name="tool0"/>
  <joint name="tool0_joint" type="fixed">
    <parent link="flange_link"/><child link="tool0"/><origin xyz="0 0 0.02"/>
  </joint>
  <link name="left_fingertip">
    <visual><origin xyz="0 0 -0.05"/><geometry><box size="0.02 0.008 0.1"/></geometry></visual>
    <collision><origin xyz="0 0 -0.05"/><geometry><box size="0.02 0.008 0.1"/></geometry></collision>
  </link>
  <joint name="left_finger" type="fixed">
    <parent link="tool0"/><child link="left_fingertip"/><origin xyz="0 0.025 0.1"/>
  </joint>
  <link name="right_fingertip">
    <visual><origin xyz="0 0 -0.05"/><geometry><box size="0.02 0.008 0.1"/></geometry></visual>
    <collision><origin xyz="0 0 -0.05"/><geometry><box size="0.02 0.008 0.1"/></geometry></collision>
  </link>
  <joint name="right_finger" type="fixed">
    <parent link="tool0"/><child link="right_fingertip"/><origin xyz="0 -0.025 0.1"/>
  </joint>
</robot>
