// Each tenant's part of a fair rule.

import { el } from "./dom.js";
import { clock, count, dollars, keyText, plural } from "./format.js";
import { isolated, listPanel, pairsOf, percent } from "./panel.js";

function row(t) {
  const units = t.dollars ? dollars : count;
  const of = Math.max(t.of, 1);
  return {
    figure: percent(t.admitted, of),
    note: [
      isolated(t.key.length > 0 ? `${t.rule} ${keyText(pairsOf(t.key))}` : t.rule),
      t.shadow && "shadow",
      `weight ${count(t.weight)}`,
      `${units(t.admitted)} of ${units(t.of)} admitted`,
      t.refused > 0 && `${count(t.refused)} of its ${plural(t.requests, "request")} refused`,
    ],
    part: t.admitted / of,
    alarm: t.refused > 0,
  };
}

function covers({ since, cut }) {
  const whole = `Each tenant's part of the units that this node has admitted since ${clock(since)}, estimates included.`;
  return cut ? `${whole} The list is cut to the busiest ${count(cut)} or so, and counts can be too low.` : whole;
}

export const tenants = listPanel("tenants", "Fair shares", [
  {
    path: "dashboard/tenants",
    noun: "tenant",
    applies: (panels) => panels.fair > 0,
    id: (t) => [t.rule, t.key, t.tenant],
    name: (t) => el("p", "key", keyText(pairsOf(t.tenant))),
    row,
    covers,
    empty: ({ since }) => `Tenants are counted only while this page is open. None has asked since ${clock(since)}.`,
  },
]);
