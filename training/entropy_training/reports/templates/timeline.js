// The charts on a bag's time axis. They zoom together, and each vertical axis fits what is in view.
class Timeline {
  // `onZoom` is called with the range, in seconds, that the reader asks for.
  constructor(element, onZoom) {
    this.plots = [...element.querySelectorAll(".plot")];
    this.whole = [...this.plots[0].layout.xaxis.range];
    this.range = this.whole;
    for (const plot of this.plots) {
      // Only a drag sets the ends one by one.
      plot.on("plotly_relayout", change => {
        if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) onZoom(plot.layout.xaxis.range);
      });
      plot.on("plotly_doubleclick", () => onZoom(this.whole));
    }
  }

  zoom([from, to]) {
    const range = [Math.max(from, this.whole[0]), Math.min(to, this.whole[1])];
    this.range = range[0] < range[1] ? range : this.whole;
    for (const plot of this.plots) Plotly.relayout(plot, { "xaxis.range": [...this.range], ...this.#fitted(plot) });
  }

  get zoomed() {
    return this.range.some((end, side) => end !== this.whole[side]);
  }

  placeCursor(seconds) {
    const [from, to] = this.range, share = Math.min(1, Math.max(0, (seconds - from) / (to - from)));
    for (const plot of this.plots) plot.style.setProperty("--cursor", share);
  }

  // The settings of a chart's vertical axis. A limit stays in view, unless it would flatten the values.
  #fitted(plot) {
    const [from, to] = this.range, lines = plot.data.filter(trace => trace.meta === "values");
    if (!lines.length) return {};
    const values = lines.flatMap(({ x, y }) => [...y.filter((_, at) => x[at] >= from && x[at] <= to)]).filter(isFinite);
    if (!this.zoomed || !values.length) return { "yaxis.autorange": true };
    const bounds = numbers => [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
    const seen = bounds(values), size = Math.max(...seen.map(Math.abs));
    const limits = plot.data.filter(trace => trace.meta === "limit").map(trace => trace.y[0]);
    const [low, high] = bounds([...seen, ...limits.filter(limit => Math.abs(limit) <= 3 * size)]);
    const margin = (high - low || size || 1) / 12;
    return { "yaxis.range": [low - margin, high + margin] };
  }
}
