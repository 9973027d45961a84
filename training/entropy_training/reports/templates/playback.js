// The controls of a bag's page. The reader's place is the chosen event, the zoom and the frame.
// It is kept in the address, so that Back, a reload and a copied link all return to it.
const playback = readData(document.getElementById("playback"));
const stage = new Stage(document.getElementById("stage"), playback);

drawn.then(() => {
  const [event, frame, speed, play, now, whole, zoomIn, zoomOut] =
    ["event", "frame", "speed", "play", "now", "whole", "zoom-in", "zoom-out"].map(id => document.getElementById(id));
  const { time, mode, modes, position } = playback;
  const timeline = new Timeline(document.getElementById("timeline"), range => change(() => zoom(range)));
  const SHORTEST_ZOOM = 0.05; // seconds
  let animation;

  const rowAt = seconds => Math.max(0, time.findLastIndex(frameTime => frameTime <= Math.fround(seconds)));
  const eventTime = () => Number(event.value);

  // The slider holds the frame, and keeps it within the zoom.
  function show(row) {
    frame.value = row;
    row = frame.valueAsNumber;
    stage.draw(row);
    timeline.placeCursor(time[row]);
    const offset = time[row] - Math.fround(eventTime()), height = position[3 * row + 2];
    const sign = offset < 0 ? "" : "+", [inControl] = modes[mode[row]];
    now.textContent = `${time[row].toFixed(2)} s (${sign}${offset.toFixed(2)} s): ${inControl}`;
    if (playback.flies) now.textContent += `, ${height.toFixed(2)} m up`;
  }

  function zoom(range, row = frame.valueAsNumber) {
    if (range) timeline.zoom(range);
    [frame.min, frame.max] = timeline.range.map(rowAt);
    show(row);
  }

  function zoomToEvent() {
    zoom([eventTime() - playback.before, eventTime() + playback.after], rowAt(eventTime()));
  }

  function zoomBy(factor) {
    const [from, to] = timeline.range, half = Math.max(SHORTEST_ZOOM, factor * (to - from)) / 2;
    const middle = Math.max(half, Math.min(time[frame.valueAsNumber], timeline.whole[1] - half));
    zoom([middle - half, middle + half]);
  }

  // It plays what is zoomed into. At the end, or at the event itself, it begins again before the event.
  function start() {
    const again = [Number(frame.max), rowAt(eventTime())].includes(frame.valueAsNumber);
    if (again) show(eventTime() > timeline.range[1] ? 0 : rowAt(eventTime() - playback.before));
    let seconds = time[frame.valueAsNumber], before;
    const advance = clock => {
      seconds += speed.value * (clock - (before ?? clock)) / 1000;
      before = clock;
      show(rowAt(seconds));
      if (seconds < time[frame.max]) animation = requestAnimationFrame(advance);
      else change();
    };
    play.textContent = "Pause";
    animation = requestAnimationFrame(advance);
  }

  function pause() {
    cancelAnimationFrame(animation);
    animation = undefined;
    play.textContent = "Play";
  }

  // Pauses, acts, and keeps the new place.
  function change(act) {
    pause();
    act?.();
    const [from, to] = timeline.range, place = { event: event.selectedIndex, frame: frame.value };
    history.replaceState(null, "", `#${new URLSearchParams(timeline.zoomed ? { ...place, from, to } : place)}`);
  }

  function restore() {
    const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    if (event.options[Number(place.event)]) event.selectedIndex = place.event;
    const range = place.to ? [Number(place.from), Number(place.to)] : timeline.zoomed && timeline.whole;
    zoom(range, place.frame ?? rowAt(eventTime()));
  }

  play.onclick = () => animation ? change() : start();
  event.onchange = () => change(zoomToEvent);
  frame.oninput = () => { pause(); show(frame.valueAsNumber); };
  frame.onchange = () => change();
  whole.onclick = () => change(() => zoom(timeline.whole));
  zoomIn.onclick = () => change(() => zoomBy(1 / 3));
  zoomOut.onclick = () => change(() => zoomBy(3));
  addEventListener("hashchange", restore);
  restore();
});
