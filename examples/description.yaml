# The inputs and outputs of a Go1 walking actor, in the actor's own order.
name: go1-walk
period_s: 0.02
observations:
  - {name: velocity, unit: m/s, size: 3}
  - {name: gyro, unit: rad/s, size: 3}
  - {name: gravity, size: 3}
  - {name: joint_offset, unit: rad, size: 12}
  - {name: joint_speed, unit: rad/s, size: 12}
  - {name: last_action, size: 12}
  - {name: command, size: 3}
actions:
  - {name: joint, size: 12, low: -1, high: 1}
