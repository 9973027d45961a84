<?xml version="1.0"?>
<!-- A Crazyflie 2. Mass, inertia and sizes repeat constants.py; a test holds them together. -->
<robot name="crazyflie">
  <material name="frame"><color rgba="0.15 0.15 0.15 1"/></material>
  <material name="front"><color rgba="0.9 0.3 0.2 1"/></material>
  <material name="back"><color rgba="0.3 0.5 0.9 1"/></material>
  <link name="base_link">
    <inertial>
      <mass value="0.0319"/>
      <inertia ixx="1.68e-5" iyy="1.68e-5" izz="2.98e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <geometry><box size="0.075 0.075 0.025"/></geometry>
    </collision>
    <visual>
      <geometry><box size="0.035 0.03 0.015"/></geometry>
      <material name="frame"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.005" rpy="0 0 0.7854"/>
      <geometry><box size="0.098 0.006 0.006"/></geometry>
      <material name="frame"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.005" rpy="0 0 -0.7854"/>
      <geometry><box size="0.098 0.006 0.006"/></geometry>
      <material name="frame"/>
    </visual>
    <visual>
      <origin xyz="0.03253 -0.03253 0.01"/>
      <geometry><cylinder radius="0.023" length="0.002"/></geometry>
      <material name="front"/>
    </visual>
    <visual>
      <origin xyz="-0.03253 -0.03253 0.01"/>
      <geometry><cylinder radius="0.023" length="0.002"/></geometry>
      <material name="back"/>
    </visual>
    <visual>
      <origin xyz="-0.03253 0.03253 0.01"/>
      <geometry><cylinder radius="0.023" length="0.002"/></geometry>
      <material name="back"/>
    </visual>
    <visual>
      <origin xyz="0.03253 0.03253 0.01"/>
      <geometry><cylinder radius="0.023" length="0.002"/></geometry>
      <material name="front"/>
    </visual>
  </link>
</robot>
