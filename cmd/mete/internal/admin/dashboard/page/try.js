import { newest } from "./call.js";
import { $, el, setText, sync } from "./dom.js";
import { count, duration, exactDollars, plural } from "./format.js";
import { clearOnRecovery, isOutage } from "./outage.js";
import { pager } from "./pager.js";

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

// The verdict's nodes last, so that a list keeps its place and the focus as it goes on.
const headline = el("p");
const applied = el("ul");
const appliedPager = pager("rule", ask);
const unusedTitle = el("summary", "note");
const unused = el("ul");
const unusedPager = pager("rule", ask);
const unusedPart = el("details", "", unusedTitle, unused, unusedPager.node);
applied.hidden = true;
unusedPart.hidden = true;
headline.role = "status";
$("verdict").append(headline, applied, appliedPager.node, unusedPart);

let trial; // as it was submitted, whatever has been typed since

$("try").addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = [...$("attributes").querySelectorAll("input")].map((input) => [input.name, input.value.trim()]);
  const attributes = Object.fromEntries(fields.filter(([, value]) => value !== ""));
  trial = { via: $("via").value, cost: $("cost").value.trim(), attributes };
  appliedPager.rewind();
  unusedPager.rewind();
  ask();
});

async function ask() {
  try {
    const answer = await call("dashboard/try", { ...trial, limits: appliedPager.window(), unused: unusedPager.window() });
    if (!answer) return;
    announce(answer.outcome === "allowed" ? "allowed" : "refused", titles[answer.outcome], overall(answer));
    showLists(answer);
  } catch (error) {
    announce("refused", isOutage(error) ? "No verdict" : "Bad request", error.message);
    clearOnRecovery(headline, error);
    const none = { items: [], offset: 0, total: 0 };
    showLists({ limits: none, unused: none });
  }
}

function announce(tone, title, text) {
  headline.className = tone;
  headline.replaceChildren(el("b", "", `${title}. `), text);
}

function showLists(a) {
  applied.replaceChildren(...a.limits.items.map(limitRow));
  applied.hidden = a.limits.total === 0;
  appliedPager.show(a.limits);
  unused.replaceChildren(...a.unused.items.map((r) => el("li", "", el("b", "", r.rule), el("p", "note", r.why))));
  setText(unusedTitle, `${plural(a.unused.total, "rule")} did not apply`);
  unusedPart.hidden = a.unused.total === 0;
  unusedPager.show(a.unused);
}

function overall(a) {
  if (a.outcome === "limited") return `A retry is admitted in ${duration(a.retry_after_ms)}.`;
  if (a.outcome === "never") return "Waiting will not help.";
  if (a.unidentified) return "A lookup or the keys for tokens could not be reached.";
  if (a.outcome === "unavailable") return "The store could not decide.";
  if (a.delay_ms) return `It waits ${duration(a.delay_ms)} for its turn.`;
  return a.limits.total ? "" : "No rule applies.";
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
  const amount = l.dollars ? exactDollars : count;
  if (!l.counted) return "The store cannot count it, so on_failure decides.";
  if (l.outcome === "never") return `A cost of ${amount(l.cost)} can never fit.`;
  if (l.banned) return `The key is banned; retry in ${duration(l.retry_after_ms)}.`;
  const left = `It costs ${amount(l.cost)}, with ${amount(l.remaining)} left${l.degraded ? " of this node's share" : ""}`;
  return l.outcome === "limited" ? `${left}; retry in ${duration(l.retry_after_ms)}.` : `${left}.`;
}
