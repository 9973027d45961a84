# A Unitree A1 that follows cmd_vel.
robot:
  model: package://pybullet_data/a1/a1.urdf
  floating: true
  timestep: 0.007
  actuators:
    "*_joint": {control: position, kp: 40, kd: 1, effort: 33.5, scale: 0.6}
    "*_hip_joint": {scale: 0.3}
  pose: {"*_upper_joint": 0.8, "*_lower_joint": -1.5}
  stop:  # it lies down
    pose: {"*_upper_joint": 1.2, "*_lower_joint": -2.6}
  cmd_vel: {speed: [-0.4, 0.8], yaw_rate: 0.8}
  gait:  # a trot
    feet: {FR_toe: 0, RL_toe: 0, FL_toe: 0.5, RR_toe: 0.5}
