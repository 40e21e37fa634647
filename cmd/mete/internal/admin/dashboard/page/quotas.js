// The keys nearest their quotas, and spend in dollars.

import { el } from "./dom.js";
import { clock, count, dollars, duration, plural } from "./format.js";
import { isolated, keyLink, listPanel, percent } from "./panel.js";

// A row's figures are this old before it says so.
const staleMillis = 10_000;

function keyNote(k, state, figures) {
  const now = new Date(state.now);
  const units = k.dollars ? dollars : count;
  return [
    isolated(k.rule),
    k.shadow && "shadow",
    k.on_node && state.store.redis && "this node only",
    figures,
    k.granted > 0 && `with ${units(k.granted)} granted`,
    `clear in ${duration(Math.max(new Date(k.free) - now, 0))}`,
    now - new Date(k.seen) > staleMillis && `as of ${clock(k.seen)}`,
  ];
}

function scanned({ whole, records, began, read }) {
  if (!whole) return `Records are still being read, ${count(read)} so far, so keys may be missing.`;
  const again = began ? ` They are being read again, ${count(read)} so far.` : "";
  return `All ${plural(records, "record")} were read from ${clock(whole)} on.${again}`;
}

// coverage says whose figures a list of keys has, and which keys it can have missed.
function coverage({ coverage: { rules, scanned: whole }, scan, since, cut }, { store }) {
  const said = [store.redis ? "Usage is the fleet's." : "Usage is this node's."];
  if (whole > 0) said.push(scanned(scan));
  if (whole < rules) {
    const which = whole > 0 ? `Under ${rules - whole} of ${plural(rules, "rule")}, a key` : "A key";
    said.push(`${which} is listed only once this node decides a request of it while the page is open (since ${clock(since)}).`);
  }
  if (cut) said.push(`The list and its search are cut to the top ${count(cut)} or so; look up any other key.`);
  return said.join(" ");
}

const ofKeys = {
  noun: "key",
  id: (k) => [k.rule, k.key],
  name: keyLink,
  covers: coverage,
  empty: () => "No usage has been seen yet.",
};

const nearest = {
  ...ofKeys,
  path: "dashboard/quotas",
  applies: (panels) => panels.quotas.rules > 0,
  row(k, state) {
    const units = k.dollars ? dollars : count;
    const total = k.quota + k.granted;
    return {
      figure: percent(k.used, total),
      note: keyNote(k, state, `${units(k.used)} of ${units(total)}`),
      part: k.used / total,
      alarm: k.used >= 0.9 * total,
    };
  },
};

const spendByKey = {
  ...ofKeys,
  label: "by key",
  path: "dashboard/spend/keys",
  applies: (panels) => panels.dollars.rules > 0,
  row: (k, state) => ({
    figure: dollars(k.used),
    note: keyNote(k, state, k.quota > 0 && `limit ${dollars(k.quota + k.granted)}`),
  }),
};

const ofNames = {
  id: (s) => s.name,
  name: (s) => el("p", "key", s.name),
  applies: (panels) => panels.prices > 0,
  empty: () => "No rule meters calls.",
};

const metered = (s) => ({ figure: dollars(s.metered), note: [`${plural(s.tokens, "token")} metered`] });
const meteredMeans = "Metered calls are those that this node priced, since it started.";

function recorded(s, { store }) {
  if (!s.read) return { figure: "…", note: ["its records are still being read"] };
  const whose = store.redis && !s.on_node ? "the fleet" : "this node";
  return {
    figure: dollars(s.used),
    note: [`on record for ${whose} in this period`, plural(s.keys, "key"), `read from ${clock(s.read)} on`],
  };
}

const spendByRule = {
  ...ofNames,
  label: "by rule",
  noun: "rule",
  path: "dashboard/spend/rules",
  applies: (panels) => panels.prices > 0 || panels.dollars.scanned > 0,
  row: (s, state) => (s.recorded ? recorded(s, state) : metered(s)),
  covers: () => `${meteredMeans} A call can count under several rules.`,
};

const spendByModel = {
  ...ofNames,
  label: "by model",
  noun: "price",
  path: "dashboard/spend/models",
  row: metered,
  covers: () => meteredMeans,
};

export const quotas = listPanel("quotas", "Nearest their quota", [nearest]);
export const spend = listPanel("spend", "Spend", [spendByKey, spendByRule, spendByModel]);
