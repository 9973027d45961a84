<?xml version="1.0" encoding="UTF-8"?>
<root>
  <tabbed_widget name="Main Window" parent="main_window">
    <Tab tab_name="Monitor" containers="1"><Container>
      <DockSplitter orientation="-" count="4" sizes="0.25;0.25;0.25;0.25">
        <DockArea name="mode: 0 policy, 1 fallback, 2 stopping"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/signals/mode/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="regret"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/signals/regret/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="tracking_error_m"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/signals/tracking_error_m/position" color="#1f77b4"/>
        </plot></DockArea>
        <DockArea name="rate_error_radps"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/signals/rate_error_radps/position" color="#1f77b4"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Tracking" containers="1"><Container>
      <DockSplitter orientation="-" count="4" sizes="0.25;0.25;0.25;0.25">
        <DockArea name="x (m)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/odom/pose/pose/position/x" color="#1f77b4"/>
          <curve name="/quadrotor/signals/reference_x/position" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="y (m)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/odom/pose/pose/position/y" color="#1f77b4"/>
          <curve name="/quadrotor/signals/reference_y/position" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="z (m)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/odom/pose/pose/position/z" color="#1f77b4"/>
          <curve name="/quadrotor/signals/reference_z/position" color="#2ca02c"/>
        </plot></DockArea>
        <DockArea name="yaw (rad)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/odom/pose/pose/orientation/yaw" color="#1f77b4"/>
          <curve name="/quadrotor/signals/reference_yaw/position" color="#2ca02c"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <Tab tab_name="Commands" containers="1"><Container>
      <DockSplitter orientation="-" count="2" sizes="0.5;0.5">
        <DockArea name="rotors (rad/s)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/applied/rotor_front_right/velocity" color="#1f77b4"/>
          <curve name="/quadrotor/applied/rotor_back_right/velocity" color="#2ca02c"/>
          <curve name="/quadrotor/applied/rotor_back_left/velocity" color="#ff7f0e"/>
          <curve name="/quadrotor/applied/rotor_front_left/velocity" color="#9467bd"/>
        </plot></DockArea>
        <DockArea name="body rates (rad/s)"><plot mode="TimeSeries" style="Lines">
          <curve name="/quadrotor/odom/twist/twist/angular/x" color="#1f77b4"/>
          <curve name="/quadrotor/odom/twist/twist/angular/y" color="#2ca02c"/>
          <curve name="/quadrotor/odom/twist/twist/angular/z" color="#ff7f0e"/>
        </plot></DockArea>
      </DockSplitter>
    </Container></Tab>
    <currentTabIndex index="0"/>
  </tabbed_widget>
  <use_relative_time_offset enabled="1"/>
</root>
