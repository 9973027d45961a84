// Draws every chart, and makes the legends work.

// Parses the JSON in a script element. What `plots.packed` encoded becomes a Float32Array.
function readData(script) {
  const unpack = text => new Float32Array(Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer);
  return JSON.parse(script.textContent, (_, value) => value?.dtype === "f4" ? unpack(value.bdata) : value);
}

async function draw(plot) {
  const config = plot.closest("#timeline")
    ? { displayModeBar: false, doubleClick: false, showTips: false } // its charts zoom together
    : { displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };
  // Plotly would take a swipe for a zoom. Without the touch, the page scrolls, and a tap still acts as a mouse.
  plot.addEventListener("touchstart", event => event.stopPropagation(), { capture: true, passive: true });
  await Plotly.newPlot(plot, { ...readData(plot.nextElementSibling), config: { responsive: true, ...config } });
}

// From the top, and with a pause after each, so that the first screen need not wait for the rest.
const drawn = (async () => {
  for (const plot of document.querySelectorAll(".plot")) {
    await draw(plot);
    await new Promise(resume => setTimeout(resume));
  }
})();

for (const entry of document.querySelectorAll(".legend button")) {
  entry.onclick = async () => {
    await drawn;
    const visible = entry.ariaPressed === "false";
    entry.ariaPressed = visible;
    for (const plot of entry.closest("[data-legend]").querySelectorAll(".plot")) {
      const traces = plot.data.flatMap((trace, index) => trace.legendgroup === entry.dataset.group ? [index] : []);
      if (traces.length) Plotly.restyle(plot, { visible }, traces);
    }
  };
}
