rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    entropy_ctrl_format: '1'
    period_s: '0.01'
    reason: 'alarm: rate_error_radps is 1.94, above 1.49'
    robot: quadrotor
    stack: '{"driver":"pybullet","reference":"","constants":"","fault":"latency=0.048@1.5","seed":0,"policy":"","absolute":false,"speed_scale":1.0,"monitor":true}'
  duration:
    nanoseconds: 4910000000
  files:
  - duration:
      nanoseconds: 4910000000
    message_count: 1863
    path: quadrotor-failure_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798907212625288316
  message_count: 1863
  relative_file_paths:
  - quadrotor-failure_0.mcap
  ros_distro: ''
  starting_time:
    nanoseconds_since_epoch: 1798907212625288316
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 492
    topic_metadata:
      name: /quadrotor/applied
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 3
    topic_metadata:
      name: /quadrotor/status
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  - message_count: 491
    topic_metadata:
      name: /quadrotor/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 468
    topic_metadata:
      name: /quadrotor/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 1
    topic_metadata:
      name: /quadrotor/limits
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  - message_count: 6
    topic_metadata:
      name: /diagnostics
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  - message_count: 401
    topic_metadata:
      name: /quadrotor/signals
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 1
    topic_metadata:
      name: /quadrotor/alarm
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  version: 8
