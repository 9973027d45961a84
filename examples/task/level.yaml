base: quadrotor-rates
terms: level_terms.py
observations:
  add: [air_drag]
rewards:
  level: 40
randomization:
  payload: {low: 0, high: 0.35, share: 0.5}
