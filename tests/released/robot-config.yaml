# A Crazyflie with the thrust upgrade kit and a deck.
mass: 0.0379      # kg
max_thrust: 0.18  # N, of one rotor
