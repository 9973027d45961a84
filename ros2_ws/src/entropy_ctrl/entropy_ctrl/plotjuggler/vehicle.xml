<?xml version="1.0" encoding="UTF-8"?>
<root>
  <tabbed_widget name="Main Window" parent="main_window">
    <Tab tab_name="Monitor" containers="1"><Container>
      <DockSplitter orientation="-" count="4" sizes="0.25;0.25;0.25;0.25">
        <DockArea name="mode: 0 policy, 1 fallback, 2 stopping"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/signals/mode/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="regret"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/signals/regret/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="tracking_error_m"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/signals/tracking_error_m/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="slip_rad"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/signals/slip_rad/position" color="#1f77b4"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Tracking" containers="1"><Container>
      <DockSplitter orientation="-" count="3" sizes="0.333;0.333;0.333">
        <DockArea name="x (m)"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/odom/pose/pose/position/x" color="#1f77b4"/>
          <curve name="/vehicle/signals/reference_x/position" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="y (m)"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/odom/pose/pose/position/y" color="#1f77b4"/>
          <curve name="/vehicle/signals/reference_y/position" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="yaw (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/odom/pose/pose/orientation/yaw" color="#1f77b4"/>
          <curve name="/vehicle/signals/reference_yaw/position" color="#2ca02c"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Commands" containers="1"><Container>
      <DockSplitter orientation="-" count="2" sizes="0.5;0.5">
        <DockArea name="steering (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/applied/steering/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="speed (m/s)"><plot mode="TimeSeries" style="Lines">
          <curve name="/vehicle/odom/twist/twist/linear/x" color="#1f77b4"/>
          <curve name="/vehicle/signals/reference_speed/position" color="#2ca02c"/>
          <curve name="/vehicle/applied/speed/velocity" color="#ff7f0e"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <currentTabIndex index="0"/>
  </tabbed_widget>
  <use_relative_time_offset enabled="1"/>
</root>
