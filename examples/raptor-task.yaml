# The quadrotor's envelope without added delay or slow motors, which RAPTOR cannot fly with.
base: quadrotor
randomization: {latency: false, motor_lag: false}
