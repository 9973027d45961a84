<?xml version="1.0" encoding="UTF-8"?>
<root>
  <tabbed_widget name="Main Window" parent="main_window">
    <Tab tab_name="Monitor" containers="1"><Container>
      <DockSplitter orientation="-" count="4" sizes="0.25;0.25;0.25;0.25">
        <DockArea name="mode: 0 policy, 1 fallback, 2 stopping"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/signals/mode/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="regret"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/signals/regret/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="tilt_rad"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/signals/tilt_rad/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="imu_age_s"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/signals/imu_age_s/position" color="#1f77b4"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Tracking" containers="1"><Container>
      <DockSplitter orientation="-" count="3" sizes="0.333;0.333;0.333">
        <DockArea name="roll and pitch (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/imu/orientation/roll" color="#1f77b4"/>
          <curve name="/opencat/imu/orientation/pitch" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="yaw (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/imu/orientation/yaw" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="reference (m/s, rad/s)"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/signals/reference_speed/position" color="#1f77b4"/>
          <curve name="/opencat/signals/reference_yaw_rate/position" color="#2ca02c"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Commands" containers="1"><Container>
      <DockSplitter orientation="-" count="2" sizes="0.5;0.5">
        <DockArea name="hips (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/applied/left_front_hip/position" color="#1f77b4"/>
          <curve name="/opencat/applied/right_front_hip/position" color="#2ca02c"/>
          <curve name="/opencat/applied/right_back_hip/position" color="#ff7f0e"/>
          <curve name="/opencat/applied/left_back_hip/position" color="#9467bd"/>
        </plot></DockArea>
        <DockArea name="knees (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/opencat/applied/left_front_knee/position" color="#1f77b4"/>
          <curve name="/opencat/applied/right_front_knee/position" color="#2ca02c"/>
          <curve name="/opencat/applied/right_back_knee/position" color="#ff7f0e"/>
          <curve name="/opencat/applied/left_back_knee/position" color="#9467bd"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <currentTabIndex index="0"/>
  </tabbed_widget>
  <use_relative_time_offset enabled="1"/>
</root>
