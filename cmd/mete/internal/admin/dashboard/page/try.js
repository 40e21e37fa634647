import { $, el, newest, sync } from "./dom.js";
import { count, duration, plural } from "./format.js";

const examples = { ip: "192.0.2.1", method: "GET", host: "example.com", path: "/" };
const titles = { allowed: "Allowed", limited: "Refused", never: "Refused", unavailable: "Unavailable" };
const call = newest();

export function showAttributes(names) {
  const field = (name) => {
    const input = Object.assign(el("input"), { name, placeholder: Object.hasOwn(examples, name) ? `such as ${examples[name]}` : "" });
    return { node: el("label", "", el("span", "", name), input) };
  };
  sync($("attributes"), names, (name) => name, field, { hold: false });
}

$("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  const given = [...$("attributes").querySelectorAll("input")].map((input) => [input.name, input.value.trim()]).filter(([, value]) => value);
  try {
    const answer = await call("dashboard/try", { via: $("via").value, cost: $("cost").value.trim(), attributes: Object.fromEntries(given) });
    if (answer) $("verdict").replaceChildren(...verdict(answer));
  } catch (error) {
    $("verdict").replaceChildren(el("p", "refused", el("b", "", error.status ? "Bad request. " : "No answer. "), error.message));
  }
});

function verdict(a) {
  const parts = [el("p", a.outcome === "allowed" ? "allowed" : "refused", el("b", "", titles[a.outcome] + ". "), overall(a))];
  if (a.limits.length) parts.push(el("ul", "", ...a.limits.map(limitRow)));
  if (a.unused_total) {
    const rows = a.unused.map((r) => el("li", "", el("b", "", r.rule), el("p", "note", r.why)));
    parts.push(el("details", "", el("summary", "note", `${plural(a.unused_total, "rule")} did not apply`), el("ul", "", ...rows)));
  }
  return parts;
}

function overall(a) {
  if (a.outcome === "limited") return `A retry is admitted in ${duration(a.retry_after_ms)}.`;
  if (a.outcome === "never") return "Waiting will not help.";
  if (a.outcome === "unavailable") return "The store could not decide.";
  if (a.delay_ms) return `It waits ${duration(a.delay_ms)} for its turn.`;
  return a.applied ? "" : "No rule applies.";
}

function limitRow(l) {
  const tone = l.outcome === "allowed" ? "allowed" : l.shadow ? "shadow" : "refused";
  const title = tone === "shadow" ? "Would refuse" : titles[l.outcome];
  return el("li", tone, el("span", "outcome", title), el("b", "", l.rule), el("span", "tag", l.shadow ? "shadow" : ""), el("p", "note", `${l.terms}. ${reason(l)}`));
}

function reason(l) {
  if (!l.counted) return "The store cannot count it, so on_failure decides.";
  if (l.outcome === "never") return `A cost of ${count(l.cost)} can never fit.`;
  if (l.banned) return `The key is banned; retry in ${duration(l.retry_after_ms)}.`;
  const left = `It costs ${count(l.cost)}, with ${count(l.remaining)} left${l.degraded ? " of this node's share" : ""}`;
  return l.outcome === "limited" ? `${left}; retry in ${duration(l.retry_after_ms)}.` : `${left}.`;
}
