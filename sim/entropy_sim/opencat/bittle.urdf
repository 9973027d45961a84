<?xml version="1.0"?>
<robot name="bittle">
  <!-- Written by description.py. -->
  <material name="shell">
    <color rgba="0.95 0.75 0.15 1" />
  </material>
  <link name="base_link">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.111" />
      <inertia ixx="6.29e-05" iyy="0.0001057" izz="0.0001612" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <box size="0.105 0.08 0.02" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <box size="0.105 0.08 0.02" />
      </geometry>
    </collision>
  </link>
  <link name="battery">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.068" />
      <inertia ixx="1.034e-05" iyy="4.718e-05" izz="5.497e-05" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <box size="0.09 0.04 0.015" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <box size="0.09 0.04 0.015" />
      </geometry>
    </collision>
  </link>
  <joint name="battery" type="fixed">
    <parent link="base_link" />
    <child link="battery" />
    <origin xyz="0 0 -0.015" rpy="0.0 0.0 0.0" />
  </joint>
  <link name="head">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.0187" />
      <inertia ixx="2.805e-06" iyy="3.896e-06" izz="3.896e-06" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <box size="0.04 0.03 0.03" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <box size="0.04 0.03 0.03" />
      </geometry>
    </collision>
  </link>
  <joint name="head" type="fixed">
    <parent link="base_link" />
    <child link="head" />
    <origin xyz="0.075 0.0 0.015" rpy="0.0 0.0 0.0" />
  </joint>
  <link name="left_front_hip">
    <inertial>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <mass value="0.005" />
      <inertia ixx="8.587e-07" iyy="8.587e-07" izz="3e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
    </collision>
  </link>
  <link name="left_front_knee">
    <inertial>
      <origin xyz="0 0 -0.012" rpy="0.0 0.0 0.0" />
      <mass value="0.017" />
      <inertia ixx="3.593e-06" iyy="3.593e-06" izz="1.02e-07" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
    </collision>
  </link>
  <link name="left_front_paw">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.0005" />
      <inertia ixx="1.2e-08" iyy="1.2e-08" izz="1.2e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
    </collision>
    <contact>
      <stiffness value="2000.0" />
      <damping value="20.0" />
    </contact>
  </link>
  <joint name="left_front_hip" type="revolute">
    <parent link="base_link" />
    <child link="left_front_hip" />
    <origin xyz="0.055 0.05 0" rpy="0.0 0.0 0.0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="left_front_knee" type="revolute">
    <parent link="left_front_hip" />
    <child link="left_front_knee" />
    <origin xyz="0 -0.015 -0.045" rpy="0 -1.5707963267948966 0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="left_front_paw" type="fixed">
    <parent link="left_front_knee" />
    <child link="left_front_paw" />
    <origin xyz="0 0 -0.05" rpy="0 -1.5707963267948966 0" />
  </joint>
  <link name="right_front_hip">
    <inertial>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <mass value="0.005" />
      <inertia ixx="8.587e-07" iyy="8.587e-07" izz="3e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
    </collision>
  </link>
  <link name="right_front_knee">
    <inertial>
      <origin xyz="0 0 -0.012" rpy="0.0 0.0 0.0" />
      <mass value="0.017" />
      <inertia ixx="3.593e-06" iyy="3.593e-06" izz="1.02e-07" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
    </collision>
  </link>
  <link name="right_front_paw">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.0005" />
      <inertia ixx="1.2e-08" iyy="1.2e-08" izz="1.2e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
    </collision>
    <contact>
      <stiffness value="2000.0" />
      <damping value="20.0" />
    </contact>
  </link>
  <joint name="right_front_hip" type="revolute">
    <parent link="base_link" />
    <child link="right_front_hip" />
    <origin xyz="0.055 -0.05 0" rpy="0.0 0.0 0.0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="right_front_knee" type="revolute">
    <parent link="right_front_hip" />
    <child link="right_front_knee" />
    <origin xyz="0 0.015 -0.045" rpy="0 -1.5707963267948966 0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="right_front_paw" type="fixed">
    <parent link="right_front_knee" />
    <child link="right_front_paw" />
    <origin xyz="0 0 -0.05" rpy="0 -1.5707963267948966 0" />
  </joint>
  <link name="right_back_hip">
    <inertial>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <mass value="0.005" />
      <inertia ixx="8.587e-07" iyy="8.587e-07" izz="3e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
    </collision>
  </link>
  <link name="right_back_knee">
    <inertial>
      <origin xyz="0 0 -0.012" rpy="0.0 0.0 0.0" />
      <mass value="0.017" />
      <inertia ixx="3.593e-06" iyy="3.593e-06" izz="1.02e-07" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
    </collision>
  </link>
  <link name="right_back_paw">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.0005" />
      <inertia ixx="1.2e-08" iyy="1.2e-08" izz="1.2e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
    </collision>
    <contact>
      <stiffness value="2000.0" />
      <damping value="20.0" />
    </contact>
  </link>
  <joint name="right_back_hip" type="revolute">
    <parent link="base_link" />
    <child link="right_back_hip" />
    <origin xyz="-0.055 -0.05 0" rpy="0.0 0.0 0.0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="2.0" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="right_back_knee" type="revolute">
    <parent link="right_back_hip" />
    <child link="right_back_knee" />
    <origin xyz="0 0.015 -0.045" rpy="0 -1.5707963267948966 0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="right_back_paw" type="fixed">
    <parent link="right_back_knee" />
    <child link="right_back_paw" />
    <origin xyz="0 0 -0.05" rpy="0 -1.5707963267948966 0" />
  </joint>
  <link name="left_back_hip">
    <inertial>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <mass value="0.005" />
      <inertia ixx="8.587e-07" iyy="8.587e-07" izz="3e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.0225" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.045" />
      </geometry>
    </collision>
  </link>
  <link name="left_back_knee">
    <inertial>
      <origin xyz="0 0 -0.012" rpy="0.0 0.0 0.0" />
      <mass value="0.017" />
      <inertia ixx="3.593e-06" iyy="3.593e-06" izz="1.02e-07" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <origin xyz="0 0 -0.025" rpy="0.0 0.0 0.0" />
      <geometry>
        <cylinder radius="0.003" length="0.05" />
      </geometry>
    </collision>
  </link>
  <link name="left_back_paw">
    <inertial>
      <origin xyz="0 0 0" rpy="0.0 0.0 0.0" />
      <mass value="0.0005" />
      <inertia ixx="1.2e-08" iyy="1.2e-08" izz="1.2e-08" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
      <material name="shell" />
    </visual>
    <collision>
      <geometry>
        <sphere radius="0.006" />
      </geometry>
    </collision>
    <contact>
      <stiffness value="2000.0" />
      <damping value="20.0" />
    </contact>
  </link>
  <joint name="left_back_hip" type="revolute">
    <parent link="base_link" />
    <child link="left_back_hip" />
    <origin xyz="-0.055 0.05 0" rpy="0.0 0.0 0.0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="2.0" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="left_back_knee" type="revolute">
    <parent link="left_back_hip" />
    <child link="left_back_knee" />
    <origin xyz="0 -0.015 -0.045" rpy="0 -1.5707963267948966 0" />
    <axis xyz="0 1 0" />
    <limit lower="-1.57" upper="1.57" effort="0.29" velocity="12.0" />
  </joint>
  <joint name="left_back_paw" type="fixed">
    <parent link="left_back_knee" />
    <child link="left_back_paw" />
    <origin xyz="0 0 -0.05" rpy="0 -1.5707963267948966 0" />
  </joint>
</robot>
