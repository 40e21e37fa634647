import { el, setText } from "./dom.js";
import { compact } from "./format.js";

export const kinds = ["allowed", "refused", "shadow"];

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// ceiling returns a round number, at least max, whose half is round too.
function ceiling(max) {
  const power = 10 ** Math.floor(Math.log10(Math.max(max, 1)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((m) => m * power >= max);
}

const mean = (points) => points.reduce((a, b) => a + b, 0) / (points.length || 1);

// current is the mean of the last few points, which is steadier to read than one.
export const current = (points) => mean(points.slice(-3));

// smooth evens out series for a plot too small to show each point.
export function smooth(series) {
  const even = (points) => points.map((_, i) => mean(points.slice(Math.max(i - 3, 0), i + 4)));
  return Object.fromEntries(kinds.map((kind) => [kind, even(series[kind])]));
}

// plot draws series that end at its right edge; draw returns the top of the scale.
export function plot(grid = "M0 100H100") {
  const node = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  const path = (name, d = "") => node.appendChild(svg("path", { class: name, d }));
  path("grid", grid);
  const areas = { allowed: path("area allowed"), refused: path("area refused") };
  const lines = Object.fromEntries(kinds.map((kind) => [kind, path(kind)]));

  function draw(series, { points }) {
    const top = ceiling(Math.max(...kinds.flatMap((kind) => series[kind])));
    for (const kind of kinds) {
      const { line, area } = outline(series[kind], points, top);
      lines[kind].setAttribute("d", line);
      areas[kind]?.setAttribute("d", area);
    }
    return top;
  }
  return { node, path, draw };
}

// outline returns the paths through values and under them, on a plot that is
// so many points wide. Values that are all 0 are not drawn.
function outline(values, points, top) {
  if (values.every((value) => value === 0)) return { line: "", area: "" };
  const missing = points - values.length;
  const x = (i) => (100 * (missing + i)) / (points - 1);
  const y = (value) => 100 - (100 * value) / top;
  const line = "M" + values.map((value, i) => `${x(i).toFixed(2)} ${y(value).toFixed(1)}`).join("L");
  return { line, area: `${line}V100H${x(0)}Z` };
}

// chart is a plot with axes. onPoint hears how many points back the pointer is, or null.
export function chart(onPoint) {
  const { node, path, draw } = plot("M0 0H100M0 50H100M0 100H100");
  const heights = [1, 0.5, 0];
  const y = heights.map(() => el("span"));
  const times = ["−5 min", "−4", "−3", "−2", "−1", "now"];
  const x = el("div", "x", ...times.map((text) => el("span", "", el("span", "", text))));
  let steps = 1;
  if (onPoint) {
    const cursor = path("cursor");
    node.onpointermove = (event) => {
      const box = node.getBoundingClientRect();
      const back = Math.max(0, Math.round(((box.right - event.clientX) / box.width) * steps));
      cursor.setAttribute("d", `M${100 - (100 * back) / steps} 0V100`);
      onPoint(back);
    };
    node.onpointerleave = () => {
      cursor.setAttribute("d", "");
      onPoint(null);
    };
  }
  return {
    node: el("div", "chart", el("div", "y", ...y), node, x),
    draw(series, state) {
      steps = state.points - 1;
      const top = draw(series, state);
      y.forEach((label, i) => setText(label, compact(top * heights[i])));
    },
  };
}
