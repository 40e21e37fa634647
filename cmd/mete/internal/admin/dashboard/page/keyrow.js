// One key under one rule, in "Look up a key".

import { call } from "./call.js";
import { el, setText } from "./dom.js";
import { count, dollars, duration, keyText } from "./format.js";

const tags = { banned: "banned", blocked: "blocked", spent: "used up", refused: "refused lately" };
const amountOf = (key) => (key.dollars ? dollars : count);

// keyRow is a row for sync. The actions are given the key as it then is.
export function keyRow(actions) {
  let key;
  const name = el("bdi");
  const state = el("span", "tag state");
  const shadow = el("span", "tag");
  const text = el("p", "key");
  const terms = el("p", "note");
  const doubt = el("p", "note doubt");
  const used = el("b");
  const bar = el("div", "bar");
  const left = el("p", "note");
  const reset = el("button", "reset", "Reset");
  const grant = el("button", "grant", "Grant");
  const table = el("div", "periods");
  const periods = el("details", "", el("summary", "note", "Recorded periods"), table);
  reset.onclick = () => actions.reset(key);
  grant.onclick = () => actions.grant(key);
  periods.ontoggle = showPeriods;
  const node = el(
    "li",
    "",
    el("div", "", el("h3", "", name, state, shadow), text, terms, doubt),
    el("div", "", used, bar, left),
    el("div", "actions", grant, reset),
    periods,
  );

  async function showPeriods() {
    if (!periods.open) return;
    try {
      const list = await call("dashboard/key/periods", { rule: key.rule, attributes: key.attributes });
      table.replaceChildren(periodTable(list, amountOf(key)));
    } catch (error) {
      table.replaceChildren(el("p", "note", `They could not be read: ${error.message}.`));
    }
  }

  function update(next) {
    key = next;
    node.className = toneOf(key);
    setText(name, key.rule);
    setText(state, tags[key.state] ?? "");
    setText(shadow, key.shadow ? "shadow" : "");
    setText(text, key.text);
    setText(terms, termsOf(key));
    setText(doubt, key.missing.length > 0 ? `Its limit also depends on ${key.missing.join(" and ")}, not known here.` : "");
    setText(used, usedOf(key));
    setText(left, leftOf(key));
    bar.hidden = key.unlimited || !key.counted;
    bar.style.setProperty("--share", `${100 * key.fullness}%`);
    reset.ariaLabel = `Reset ${key.text} under ${key.rule}`;
    grant.ariaLabel = `Grant to ${key.text} under ${key.rule}`;
    reset.hidden = key.unlimited;
    grant.hidden = !key.grantable;
    periods.hidden = !key.recorded;
    showPeriods();
  }
  return { node, update };
}

function toneOf(key) {
  if (key.shadow) return "shadow";
  return key.state in tags ? "refused" : "allowed";
}

function termsOf(key) {
  if (key.fault) return key.fault;
  const parts = [key.terms];
  if (key.overridden) parts.push("by an override");
  if (key.basis.length > 0) parts.push(keyText(key.basis));
  return parts.join(" · ");
}

function usedOf(key) {
  if (key.counted) return `${amountOf(key)(key.used)} used`;
  return key.unlimited && !key.recorded ? "Not counted" : "Usage unknown";
}

function leftOf(key) {
  if (!key.counted || key.unlimited) return "";
  const amount = amountOf(key);
  const parts = [key.state === "banned" ? `Ban ends in ${duration(key.retry_after_ms)}` : `${amount(key.remaining)} left`];
  if (key.granted > 0) parts.push(`${amount(key.granted)} granted`);
  if (key.state !== "banned" && key.reset_after_ms > 0) parts.push(`all free in ${duration(key.reset_after_ms)}`);
  return parts.join(" · ");
}

// Dates stay as the node wrote them, in the rule's zone.
function periodTable(list, amount) {
  if (list.length === 0) return el("p", "note", "Nothing is on record.");
  const row = (tag, cells) => el("tr", "", ...cells.map((cell) => el(tag, "", cell)));
  const day = (time) => time.slice(0, 10);
  const rows = list.map((p) => row("td", [day(p.start), amount(p.used), amount(p.granted)]));
  return el("table", "", el("thead", "", row("th", ["Starting", "Used", "Granted"])), el("tbody", "", ...rows));
}
