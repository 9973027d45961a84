<?xml version="1.0"?>
<!-- An F1TENTH-sized car. Mass, inertia and sizes repeat constants.py; a test holds them together. -->
<robot name="car">
  <material name="body"><color rgba="0.3 0.5 0.9 1"/></material>
  <material name="nose"><color rgba="0.9 0.3 0.2 1"/></material>
  <material name="tyre"><color rgba="0.15 0.15 0.15 1"/></material>
  <link name="base_link">
    <!-- The wheels only carry the car. Grip comes from the force model. -->
    <contact><lateral_friction value="0"/></contact>
    <inertial>
      <mass value="3.74"/>
      <inertia ixx="0.02" iyy="0.04" izz="0.04712" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.5 0.2 0.06"/></geometry>
      <material name="body"/>
    </visual>
    <visual>
      <origin xyz="0.18 0 0.05"/>
      <geometry><cylinder radius="0.03" length="0.05"/></geometry>
      <material name="nose"/>
    </visual>
    <collision>
      <origin xyz="0.15875 0.13 -0.024"/>
      <geometry><sphere radius="0.05"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.15875 0.13 -0.024" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin xyz="0.15875 -0.13 -0.024"/>
      <geometry><sphere radius="0.05"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.15875 -0.13 -0.024" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin xyz="-0.17145 0.13 -0.024"/>
      <geometry><sphere radius="0.05"/></geometry>
    </collision>
    <visual>
      <origin xyz="-0.17145 0.13 -0.024" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin xyz="-0.17145 -0.13 -0.024"/>
      <geometry><sphere radius="0.05"/></geometry>
    </collision>
    <visual>
      <origin xyz="-0.17145 -0.13 -0.024" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
      <material name="tyre"/>
    </visual>
  </link>
</robot>
