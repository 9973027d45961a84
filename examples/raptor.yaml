# RAPTOR, from the package foundation-policy, on `quadrotor`. It holds the origin, so it is given errors.
name: raptor
period_s: 0.01
observations:
  - {name: position, minus: reference_position, frame: reference}
  - {name: attitude, form: matrix, frame: reference}
  - {name: velocity, minus: reference_velocity, frame: reference}
  - {name: rates}
  - {name: last_output}
actions:  # -1 to 1 spans 950 to 2,450 rad/s, which is about the range of a Crazyflie's running rotors
  - {actuator: rotor_front_right, unit: rad/s, low: -1, high: 1, scale: 750, offset: 1700}
  - {actuator: rotor_back_right, unit: rad/s, low: -1, high: 1, scale: 750, offset: 1700}
  - {actuator: rotor_back_left, unit: rad/s, low: -1, high: 1, scale: 750, offset: 1700}
  - {actuator: rotor_front_left, unit: rad/s, low: -1, high: 1, scale: 750, offset: 1700}
