// Draws a frame of the playback: the robot's solids over a floor, with its trail and its reference.
// The view is orthographic and follows the robot. Lengths are in metres, and z is up.
class Stage {
  static ELEVATION = 22; // degrees
  static LIGHT = [-0.3, 0.6, 0.74]; // on the screen: x to the right, y up, z towards the reader
  static TRAIL = 3; // seconds

  constructor(canvas, playback) {
    Object.assign(this, { canvas, playback, pen: canvas.getContext("2d"), azimuth: 35, row: 0 });
    this.size = this.#size();
    canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = event => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.azimuth -= event.movementX / 2;
      this.draw(this.row);
    };
    new ResizeObserver(() => this.draw(this.row)).observe(canvas);
  }

  // The robot's solids in the world, at a frame.
  solidsAt(row) {
    const angles = this.#triple("angles", row).map(degrees);
    return this.#solids(new DOMMatrix().translate(...this.#triple("position", row)).rotate(...angles), row);
  }

  draw(row) {
    this.row = row;
    const centre = this.#triple("position", row), wanted = this.#triple("reference", row);
    const error = Math.hypot(...minus(wanted, centre));
    // A robot with a reference is seen from further away, and more so as it strays.
    const width = this.size * (isFinite(error) ? Math.min(10, Math.max(3, 2.5 * error / this.size)) : 1.5);
    this.#aim(centre, width);
    this.#floor(centre, width);
    const solids = this.solidsAt(row);
    for (const { corners, faces } of solids) {
      const shadow = corners.map(([x, y]) => this.#seen([x, y, 0]));
      for (const face of faces) this.#fill(face.map(index => shadow[index]), "#d5d8dc");
    }
    this.#paths(row);
    this.#stroke([centre, [centre[0], centre[1], 0]], "#bbb", 1);
    this.#robot(solids);
    if (isFinite(error)) this.#ring(wanted);
  }

  // Twice the robot's reach from its base, over ten frames. A fixed base may be a long rail, so it does not count.
  #size() {
    const { time, fixed, base } = this.playback;
    const rows = Array.from({ length: 10 }, (_, tenth) => Math.floor(tenth * time.length / 10));
    const solids = rows.flatMap(row => this.#solids(new DOMMatrix(), row))
      .filter(solid => !fixed || solid.link !== base);
    const reaches = solids.map(({ corners }) => Math.max(...corners.map(corner => Math.hypot(...corner))));
    return 2 * Math.max(0.01, ...reaches.filter(isFinite));
  }

  #triple(name, row) {
    return [...this.playback[name].subarray(3 * row, 3 * row + 3)];
  }

  // Forward kinematics from the base's pose. Joints come after those of their parents.
  #solids(base, row) {
    const poses = new Map([[this.playback.base, base]]);
    for (const { parent, child, origin, axis, kind, values } of this.playback.joints) {
      const pose = poses.get(parent).multiply(new DOMMatrix(origin)), value = values?.[row] || 0;
      if (kind === "prismatic") pose.translateSelf(...axis.map(part => part * value));
      else pose.rotateAxisAngleSelf(...axis, degrees(value));
      poses.set(child, pose);
    }
    return this.playback.solids.map(solid => ({
      ...solid,
      corners: solid.corners.map(corner => moved(poses.get(solid.link), corner)),
    }));
  }

  // Clears the canvas, and points the camera at `centre`, with `width` in view. The pen's y then points up.
  #aim(centre, width) {
    const { canvas, pen } = this, [across, up] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [across, up].map(pixels => Math.round(pixels * devicePixelRatio));
    pen.setTransform(devicePixelRatio, 0, 0, -devicePixelRatio, canvas.width / 2, canvas.height / 2);
    pen.lineJoin = "round";
    const scale = Math.min(across, 4 / 3 * up) / width;
    this.camera = new DOMMatrix().scale3d(scale).rotate(Stage.ELEVATION - 90, 0, 0).rotate(0, 0, -this.azimuth)
      .translate(...centre.map(part => -part));
  }

  #seen(point) {
    return moved(this.camera, point);
  }

  // A grid around the point of the floor that lies in the middle of the picture.
  #floor([x, y, z], width) {
    const cell = Number((this.size / 2).toPrecision(1)), count = Math.ceil(1.5 * width / cell);
    const [ahead, turn] = [z / Math.tan(Stage.ELEVATION * Math.PI / 180), this.azimuth * Math.PI / 180];
    const [i, j] = [x - ahead * Math.sin(turn), y + ahead * Math.cos(turn)].map(part => Math.round(part / cell));
    const point = (a, b) => [(i + a) * cell, (j + b) * cell, 0];
    for (let line = -count; line <= count; line++) {
      this.#stroke([point(line, -count), point(line, count)], "#dcdfe3", 1);
      this.#stroke([point(-count, line), point(count, line)], "#dcdfe3", 1);
    }
  }

  // The reference before and after the frame, and the trail in the colour of who was in control.
  #paths(row) {
    const { time, mode, modes } = this.playback, rows = [];
    for (let near = row; near >= 0 && time[row] - time[near] < Stage.TRAIL; near--) rows.push(near);
    for (let near = row + 1; time[near] - time[row] < Stage.TRAIL; near++) rows.unshift(near);
    this.#stroke(rows.map(near => this.#triple("reference", near)), "rgba(0,0,0,0.14)", 6);
    for (const near of rows.filter(near => near < row)) {
      this.#stroke([near, near + 1].map(end => this.#triple("position", end)), modes[mode[near]][1], 2);
    }
  }

  // Paints from the back, and only the faces that are turned towards the reader. The first solid is the body. It is too
  // large to be sorted by its centre, so each of the others lies before it if it is outside one of those faces.
  #robot(solids) {
    const [body, ...others] = solids.map(({ corners, faces, rgb }) => {
      const seen = corners.map(corner => this.#seen(corner));
      const centre = [0, 1, 2].map(axis => seen.reduce((sum, corner) => sum + corner[axis], 0) / seen.length);
      const front = faces.map(face => face.map(index => seen[index])).filter(points => normal(points)[2] > 0);
      return { centre, front, rgb };
    });
    const outside = (point, face) => dot(normal(face), minus(point, face[0])) > 0;
    const before = others.sort((a, b) => a.centre[2] - b.centre[2])
      .filter(solid => body.front.some(face => outside(solid.centre, face)));
    for (const { front, rgb } of [...others.filter(solid => !before.includes(solid)), body, ...before]) {
      for (const points of front) this.#fill(points, "#333", 2); // what stays of this is the solid's outline
      for (const points of front) {
        const light = 0.7 + 0.3 * dot(normal(points), Stage.LIGHT);
        this.#fill(points, `rgb(${rgb.map(part => 255 * light * part)})`);
      }
    }
  }

  #ring(point) {
    this.pen.beginPath();
    this.pen.arc(...this.#seen(point).slice(0, 2), 6, 0, 2 * Math.PI);
    Object.assign(this.pen, { strokeStyle: "white", lineWidth: 4 }).stroke();
    Object.assign(this.pen, { strokeStyle: "black", lineWidth: 1.5 }).stroke();
  }

  #trace(points) {
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
  }

  // Takes points in the world.
  #stroke(points, strokeStyle, lineWidth) {
    this.#trace(points.map(point => this.#seen(point)));
    Object.assign(this.pen, { strokeStyle, lineWidth }).stroke();
  }

  // Takes points on the screen. The outline hides the seams between faces.
  #fill(points, colour, lineWidth = 0.6) {
    this.#trace(points);
    Object.assign(this.pen, { fillStyle: colour, strokeStyle: colour, lineWidth }).fill();
    this.pen.stroke();
  }
}
