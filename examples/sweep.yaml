# entropy-ctrl sweep examples/sweep.yaml
tasks: [obstacle2d, Pendulum-v1]
algos: [ppo, sac]
seeds: [0, 1, 2]
settings:
  steps: 10000
vary:
  gamma: [0.95, 0.99]
  alpha: [0.05, 0.2]  # PPO has no such setting, and runs once for both
