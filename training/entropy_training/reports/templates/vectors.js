// Vectors as arrays of three numbers.
const degrees = radians => radians * 180 / Math.PI;
const minus = (a, b) => a.map((part, axis) => part - b[axis]);
const dot = (a, b) => a.reduce((sum, part, axis) => sum + part * b[axis], 0);

function moved(matrix, [x, y, z]) {
  const point = matrix.transformPoint({ x, y, z });
  return [point.x, point.y, point.z];
}

// The unit normal of a flat face. It is taken from two diagonals, which still works where two corners coincide.
function normal([a, b, c, d]) {
  const [u, v] = [minus(c, a), minus(d, b)];
  const cross = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
  return cross.map(part => part / Math.hypot(...cross));
}
