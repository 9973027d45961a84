# A cart that carries a pole upright from place to place.
robot:
  model: package://pybullet_data/cartpole.urdf
  inertia: shapes  # the file's are placeholders
  timestep: 0.01
  actuators:
    slider_to_cart: {control: effort, effort: 10, kd: 5}
  targets:
    slider_to_cart: [-1.5, 1.5]
  crash:
    joints: {slider_to_cart: 2.4, cart_to_pole: 0.5}
