# A GRU or LSTM actor for `quadrotor-rates`, as rsl_rl exports it, with the observations usual in Isaac Lab.
name: recurrent
period_s: 0.01
observations:
  - {name: velocity, unit: m/s}
  - {name: rates, unit: rad/s, scale: 0.25}
  - {name: projected_gravity}
  - {name: reference_position, minus: position, frame: body, clip: 1}
  - {name: last_output}
actions:
  - {actuator: thrust, unit: N, low: -1, high: 1, scale: 0.15, offset: 0.313}
  - {actuator: roll_rate, unit: rad/s, low: -1, high: 1, scale: 3}
  - {actuator: pitch_rate, unit: rad/s, low: -1, high: 1, scale: 3}
  - {actuator: yaw_rate, unit: rad/s, low: -1, high: 1, scale: 2}
