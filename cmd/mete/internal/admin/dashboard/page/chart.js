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
  const areas = kinds.slice(0, 2).map((kind) => path("area " + kind));
  const lines = kinds.map((kind) => path(kind));
  const draw = (series, { points }) => {
    const top = ceiling(Math.max(...kinds.flatMap((kind) => series[kind])));
    kinds.forEach((kind, k) => {
      const values = series[kind];
      const x = (i) => (100 * (points - values.length + i)) / (points - 1);
      const line = values.some(Boolean) ? "M" + values.map((v, i) => `${x(i).toFixed(2)} ${(100 - (100 * v) / top).toFixed(1)}`).join("L") : "";
      lines[k].setAttribute("d", line);
      areas[k]?.setAttribute("d", line && `${line}V100H${x(0)}Z`);
    });
    return top;
  };
  return { node, path, draw };
}

// chart is a plot with axes. onPoint hears how many points back the pointer is, or null.
export function chart(onPoint) {
  const { node, path, draw } = plot("M0 0H100M0 50H100M0 100H100");
  const y = [0, 1, 2].map(() => el("span"));
  const x = el("div", "x", ...["−5 min", "−4", "−3", "−2", "−1", "now"].map((text) => el("span", "", el("span", "", text))));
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
      y.forEach((label, i) => setText(label, compact(top * (1 - i / 2))));
    },
  };
}
