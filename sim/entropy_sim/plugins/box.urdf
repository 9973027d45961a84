<?xml version="1.0"?>
<!-- The picture of a robot that brings none of its own. Nothing is simulated from it. -->
<robot name="box">
  <material name="body"><color rgba="0.3 0.5 0.9 1"/></material>
  <link name="base_link">
    <inertial>
      <mass value="1"/>
      <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.3 0.2 0.1"/></geometry>
      <material name="body"/>
    </visual>
    <collision>
      <geometry><box size="0.3 0.2 0.1"/></geometry>
    </collision>
  </link>
</robot>
