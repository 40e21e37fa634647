import { newest } from "./call.js";
import { $, el, sync } from "./dom.js";
import { count, dollars, duration, plural } from "./format.js";

const examples = { ip: "192.0.2.1", method: "GET", host: "example.com", path: "/", "llm.dollars": "$0.02" };
const titles = { allowed: "Allowed", limited: "Refused", never: "Refused", unavailable: "Unavailable" };
const call = newest();

export function showAttributes(names) {
  const field = (name) => {
    const input = el("input");
    input.name = name;
    input.placeholder = Object.hasOwn(examples, name) ? `such as ${examples[name]}` : "";
    return { node: el("label", "", el("span", "", name), input) };
  };
  sync($("attributes"), names, (name) => name, field, { hold: false });
}

$("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = [...$("attributes").querySelectorAll("input")].map((input) => [input.name, input.value.trim()]);
  const attributes = Object.fromEntries(fields.filter(([, value]) => value !== ""));
  try {
    const answer = await call("dashboard/try", { via: $("via").value, cost: $("cost").value.trim(), attributes });
    if (answer) $("verdict").replaceChildren(...verdict(answer));
  } catch (error) {
    const title = error.status ? "Bad request. " : "No answer. ";
    $("verdict").replaceChildren(el("p", "refused", el("b", "", title), error.message));
  }
});

function verdict(a) {
  const tone = a.outcome === "allowed" ? "allowed" : "refused";
  const parts = [el("p", tone, el("b", "", titles[a.outcome] + ". "), overall(a))];
  if (a.limits.length) parts.push(el("ul", "", ...a.limits.map(limitRow)));
  if (a.unused_total) {
    const rows = a.unused.map((r) => el("li", "", el("b", "", r.rule), el("p", "note", r.why)));
    const summary = el("summary", "note", `${plural(a.unused_total, "rule")} did not apply`);
    parts.push(el("details", "", summary, el("ul", "", ...rows)));
  }
  return parts;
}

function overall(a) {
  if (a.outcome === "limited") return `A retry is admitted in ${duration(a.retry_after_ms)}.`;
  if (a.outcome === "never") return "Waiting will not help.";
  if (a.unidentified) return "A lookup or the keys for tokens could not be reached.";
  if (a.outcome === "unavailable") return "The store could not decide.";
  if (a.delay_ms) return `It waits ${duration(a.delay_ms)} for its turn.`;
  return a.applied ? "" : "No rule applies.";
}

function toneOf(l) {
  if (l.outcome === "allowed") return "allowed";
  return l.shadow ? "shadow" : "refused";
}

function limitRow(l) {
  const tone = toneOf(l);
  const outcome = el("span", "outcome", tone === "shadow" ? "Would refuse" : titles[l.outcome]);
  const tag = el("span", "tag", l.shadow ? "shadow" : "");
  return el("li", tone, outcome, el("b", "", l.rule), tag, el("p", "note", `${l.terms}. ${reason(l)}`));
}

function reason(l) {
  const amount = l.dollars ? dollars : count;
  if (!l.counted) return "The store cannot count it, so on_failure decides.";
  if (l.outcome === "never") return `A cost of ${amount(l.cost)} can never fit.`;
  if (l.banned) return `The key is banned; retry in ${duration(l.retry_after_ms)}.`;
  const left = `It costs ${amount(l.cost)}, with ${amount(l.remaining)} left${l.degraded ? " of this node's share" : ""}`;
  return l.outcome === "limited" ? `${left}; retry in ${duration(l.retry_after_ms)}.` : `${left}.`;
}
