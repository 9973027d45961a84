base: quadrotor-rates
terms: carrier_terms.py
rewards:
  clearance: 200
observations:
  add: [sink_rate]
randomization:
  payload: {low: 0, high: 0.3, share: 0.5, every_s: 8}
  gust: {low: 0, high: 3, share: 0.3}
