// Plays the frames around an event on the stage, and moves the timeline's cursor with them.
drawn.then(() => {
  const [clip, frame, speed, play, now, stage, timeline, cursor, whole] =
    ["clip", "frame", "speed", "play", "now", "stage", "timeline", "cursor", "whole"].map(id => document.getElementById(id));
  const [time, mode, position, angles, reference] = ["time", "mode", "position", "angles", "reference"].map(
    name => new Float32Array(Uint8Array.from(atob(playback[name].bdata), c => c.charCodeAt(0)).buffer));
  const wholeRange = [...timeline.layout.xaxis.range];
  // An arrowhead with a fin, in the body frame.
  const OUTLINE = [[1, 0, 0], [-1, 0.7, 0], [-0.5, 0, 0], [-1, 0, 0.6], [0.2, 0, 0], [-0.5, 0, 0], [-1, -0.7, 0], [1, 0, 0]];
  const SMALLEST_VIEW = 0.5; // m
  let first, last, size, animation;

  const triple = (values, row) => Array.from(values.subarray(3 * row, 3 * row + 3));
  const triples = (values, end) => Array.from({ length: end - first + 1 }, (_, row) => triple(values, first + row));
  const turn = (a, b, angle) => [a * Math.cos(angle) - b * Math.sin(angle), a * Math.sin(angle) + b * Math.cos(angle)];
  const rowAt = seconds => Math.max(0, time.findLastIndex(t => t <= Math.fround(seconds)));

  function outline(row) {
    const [roll, pitch, yaw] = triple(angles, row), centre = triple(position, row);
    return OUTLINE.map(([x, y, z]) => {
      [y, z] = turn(y, z, roll);
      [z, x] = turn(z, x, pitch);
      if (playback.located) [x, y] = turn(x, y, yaw);
      return [x, y, z].map((part, axis) => centre[axis] + size * part);
    });
  }

  // It lies over the timeline, which is too large to redraw for every frame.
  function placeCursor() {
    const [from, to] = timeline.layout.xaxis.range, share = (time[frame.valueAsNumber] - from) / (to - from);
    const { x, y, width, height } = timeline.querySelector(".draglayer .xy .nsewdrag").getBBox();
    Object.assign(cursor.style, { left: `${x + share * width}px`, top: `${y}px`, height: `${height}px` });
    cursor.hidden = !(share >= 0 && share <= 1);
  }

  function show(row) {
    const shapes = [triples(reference, last), triples(position, row), outline(row), [triple(reference, row)]];
    const [name, colour] = playback.modes[mode[row]], offset = time[row] - Math.fround(playback.clips[clip.selectedIndex].at);
    const along = side => playback.views.flatMap(view => shapes.map(points => points.map(point => point[view[side]])));
    Plotly.restyle(stage, { x: along(0), y: along(1), "line.color": [undefined, undefined, colour, undefined] });
    frame.value = row;
    placeCursor();
    now.textContent = `${time[row].toFixed(2)} s (${offset < 0 ? "" : "+"}${offset.toFixed(2)} s): ${name}`;
  }

  function choose() {
    pause();
    const { at, before, after } = playback.clips[clip.selectedIndex];
    [first, last] = [time.findIndex(t => t >= Math.fround(at - before)), rowAt(at + after)];
    Object.assign(frame, { min: first, max: last });
    const points = [...triples(position, last), ...triples(reference, last)];
    const bounds = [0, 1, 2].map(axis => {
      const values = points.map(point => point[axis]).filter(Number.isFinite);
      return values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    });
    size = playback.located ? Math.max(SMALLEST_VIEW, ...bounds.map(([low, high]) => high - low)) / 16 : 1;
    const ranges = {};
    playback.views.forEach((view, index) => view.forEach((axis, side) => {
      ranges[`${"xy"[side]}axis${index ? index + 1 : ""}.range`] = [bounds[axis][0] - 1.4 * size, bounds[axis][1] + 1.4 * size];
    }));
    Plotly.relayout(stage, ranges);
    show(rowAt(at));
  }

  function zoom(range) {
    Plotly.relayout(timeline, { "xaxis.range": [...range], "xaxis2.range": [...range] });
  }

  function pause() {
    cancelAnimationFrame(animation);
    animation = undefined;
    play.textContent = "Play";
  }

  function start(row) {
    let seconds = time[row], before;
    const advance = clock => {
      seconds += speed.value * (clock - (before ?? clock)) / 1000;
      before = clock;
      show(Math.min(last, rowAt(seconds)));
      if (seconds < time[last]) animation = requestAnimationFrame(advance);
      else pause();
    };
    zoom([time[first], time[last]]);
    play.textContent = "Pause";
    animation = requestAnimationFrame(advance);
  }

  // From the start, unless it was paused or moved by hand part of the way through.
  const resumes = () => ![last, rowAt(playback.clips[clip.selectedIndex].at)].includes(frame.valueAsNumber);
  play.onclick = () => animation ? pause() : start(resumes() ? frame.valueAsNumber : first);
  clip.onchange = () => { choose(); zoom([time[first], time[last]]); };
  frame.oninput = () => { pause(); show(frame.valueAsNumber); };
  whole.onclick = () => zoom(wholeRange);
  timeline.on("plotly_afterplot", placeCursor);
  choose();
});
