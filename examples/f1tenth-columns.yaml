# A bag of a stock F1TENTH: `ros2 bag record /odom /drive`.
robot: vehicle
source: /odom

position: [pose.pose.position.x, pose.pose.position.y]
quaternion:
  columns: [pose.pose.orientation.x, pose.pose.orientation.y, pose.pose.orientation.z, pose.pose.orientation.w]
  order: xyzw
velocity: {columns: [twist.twist.linear.x, twist.twist.linear.y], frame: body}
rates: twist.twist.angular.z

commands:
  steering: {source: /drive, columns: drive.steering_angle, unit: rad}
  speed: {source: /drive, columns: drive.speed, unit: m/s}
