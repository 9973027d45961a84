<?xml version="1.0"?>
<package format="3">
  <name>entropy_ctrl</name>
  <version>0.1.0</version>
  <description>Driver, policy and recorder nodes that run a learned policy under a monitor</description>
  <maintainer email="maintainers@example.org">entropy_ctrl maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- Python packages, cflib among them, come from pip: see pyproject.toml at the project's root. -->
  <exec_depend>ackermann_msgs</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend version_gte="3.3" version_lt="10.0">rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
