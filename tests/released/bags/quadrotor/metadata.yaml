rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    entropy_ctrl_format: '1'
    period_s: '0.01'
    robot: quadrotor
    stack: '{"driver":"pybullet","reference":"","constants":"","fault":"","seed":0,"policy":"","absolute":false,"speed_scale":1.0,"monitor":true}'
  duration:
    nanoseconds: 2481790910
  files:
  - duration:
      nanoseconds: 2481790910
    message_count: 860
    path: quadrotor_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798907193699002179
  message_count: 860
  relative_file_paths:
  - quadrotor_0.mcap
  ros_distro: ''
  starting_time:
    nanoseconds_since_epoch: 1798907193699002179
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 243
    topic_metadata:
      name: /quadrotor/applied
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  - message_count: 4
    topic_metadata:
      name: /quadrotor/status
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  - message_count: 243
    topic_metadata:
      name: /quadrotor/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 215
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
  - message_count: 3
    topic_metadata:
      name: /diagnostics
      offered_qos_profiles: ''
      serialization_format: cdr
      type: diagnostic_msgs/msg/DiagnosticArray
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
  - message_count: 151
    topic_metadata:
      name: /quadrotor/signals
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/JointState
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
  version: 8
