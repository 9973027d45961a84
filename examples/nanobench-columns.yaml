# The CSV files of NanoBench: a Crazyflie 2.1 under Vicon, at 100 Hz. It serves quadrotor and quadrotor-rates.
robot: quadrotor
time: {columns: t, unit: s}

# Vicon is the ground truth.
position: {columns: [px, py, pz], unit: m}
quaternion: {columns: [qx, qy, qz, qw], order: xyzw}
velocity: {columns: [vx, vy, vz], unit: m/s, frame: world}
rates: {columns: [wx_vicon, wy_vicon, wz_vicon], unit: rad/s, frame: body}

commands:
  # Front right, back right, back left, front left.
  duty: {columns: [motor_motor_m1, motor_motor_m2, motor_motor_m3, motor_motor_m4], unit: pwm}

# What the robot itself knew: its Kalman filter and gyroscope.
estimate:
  position: {columns: [est_stateEstimate_x, est_stateEstimate_y, est_stateEstimate_z], unit: m}
  quaternion:
    columns: [att_stateEstimate_qx, att_stateEstimate_qy, att_stateEstimate_qz, att_stateEstimate_qw]
    order: xyzw
  velocity: {columns: [est_stateEstimate_vx, est_stateEstimate_vy, est_stateEstimate_vz], unit: m/s, frame: world}
  rates: {columns: [imu_gyro_x, imu_gyro_y, imu_gyro_z], unit: rad/s}

accelerometer: {columns: [imu_acc_x, imu_acc_y, imu_acc_z], unit: g}
voltage: {columns: pwr_pm_vbat, unit: V}
reference: {columns: [sp_ctrltarget_x, sp_ctrltarget_y, sp_ctrltarget_z], unit: m}
reference_yaw: {columns: sp_ctrltarget_yaw, unit: deg}
