tasks: [Pendulum-v1]
algos: [ppo, sac]
seeds: [0]
settings:
  steps: 512
  worlds: 2
  rollout: 32
  actor: [8]
  critic: [8]
  memory: 256
  span: 2
  warm_up: 128
  batch: 32
  bfloat16: false
vary:
  actor_rate: [0.002, 0.004]
