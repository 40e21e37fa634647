// The state of lookups, and of the keys that verify tokens.

import { el } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { listPanel } from "./panel.js";

function size({ kind, rows, keys }) {
  if (kind === "file") return plural(rows, "row");
  if (kind === "url") return `${plural(rows, "answer")} cached`;
  if (kind !== "jwt") return "";
  return `${keys > 0 ? `${plural(keys, "key")}, ` : ""}${plural(rows, "token")} cached`;
}

function age({ kind, checked }, state) {
  if (!checked) return "";
  const ago = duration(Math.max(new Date(state.now) - new Date(checked), 1000));
  return `${kind === "url" ? "answered" : "checked"} ${ago} ago`;
}

function misses({ kind, misses, rejected }) {
  if (kind !== "jwt") return `${count(misses)} unknown`;
  const reasons = Object.entries(rejected).filter(([, n]) => n > 0);
  const why = reasons.map(([reason, n]) => `${count(n)} ${reason.replaceAll("_", " ")}`).join(", ");
  return `${count(misses)} rejected${why && ` (${why})`}`;
}

export const sources = listPanel("sources", "Lookups and tokens", [
  {
    path: "dashboard/sources",
    noun: "source",
    applies: (panels) => panels.sources > 0,
    id: (s) => [s.name, s.kind],
    name: (s) => el("p", "", el("b", "", s.name), el("span", "tag", s.kind === "jwt" ? "" : s.kind)),
    row: (s, state) => ({
      figure: s.error ? "▲ failing" : "no fault",
      note: [size(s), age(s, state), plural(s.hits, "hit"), misses(s), plural(s.errors, "error")],
      alarm: Boolean(s.error),
    }),
    covers: () => "This node's, counted since each source's settings were loaded.",
    empty: () => "",
  },
]);

// sourceTroubles returns a banner for each source that is failing.
export function sourceTroubles({ panels }) {
  return panels.failing.map(({ name, kind, error }) => ({
    title: kind === "jwt" ? "The keys that verify tokens cannot be read." : `The lookup ${name} is failing.`,
    text: error,
  }));
}
