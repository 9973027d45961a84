# The F1TENTH runs of Kochdumper and Bak. A run is a folder of three files without headers, so columns go by number.
robot: vehicle
source: trajectory.csv
time: {source: time.csv, columns: 1, unit: s}

position: {columns: [1, 2], unit: m}
euler: {columns: 3, unit: rad}
velocity: {columns: 4, unit: m/s, frame: body}

commands:
  steering: {source: input.csv, columns: 1, unit: rad}
  speed: {source: input.csv, columns: 2, unit: m/s}
