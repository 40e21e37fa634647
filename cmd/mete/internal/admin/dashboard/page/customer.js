// "Look up a key": how one customer stands under every rule.

import { newest } from "./call.js";
import { $, el, setText, sync } from "./dom.js";
import { clock, count, keyText, plural } from "./format.js";
import { askGrant } from "./grant.js";
import { addLine, fillForm, readForm } from "./keyform.js";
import { keyRow } from "./keyrow.js";
import { clearOnRecovery } from "./outage.js";
import { pager } from "./pager.js";
import { confirmReset, resetKey, tell } from "./reset.js";

const call = newest();
const pages = pager("rule", load);
const outcome = $("key-outcome");
let query = null; // {attributes, rule}, which may hold a secret

$("key-rules").after(pages.node);

// openKey shows a key. attributes has a value, real or as a list shows it, for each
// name. rule is the one that listed it, which tells what a digest was made of.
export function openKey(attributes, rule = "") {
  fillForm(attributes);
  $("key-title").focus({ preventScroll: true });
  $("key-panel").scrollIntoView({ block: "start" });
  start({ attributes, rule });
}

function start(next) {
  query = next;
  pages.rewind();
  $("key-filter").value = "";
  $("key-result").hidden = true;
  outcome.replaceChildren();
  if (query) load();
}

$("key-form").onsubmit = (event) => {
  event.preventDefault();
  let attributes;
  try {
    attributes = readForm();
  } catch (error) {
    start(null);
    tell(outcome, "refused", "Could not look it up:", error.message);
    return;
  }
  const isSame = JSON.stringify(attributes) === JSON.stringify(query?.attributes);
  if (isSame) {
    outcome.replaceChildren();
    load();
    return;
  }
  fillForm(attributes);
  $("key-submit").focus();
  start(Object.keys(attributes).length > 0 ? { attributes, rule: "" } : null);
};

$("key-filter").oninput = () => {
  pages.rewind();
  load();
};

async function load() {
  const asked = query;
  try {
    const answer = await call("dashboard/key", { ...asked, filter: $("key-filter").value, ...pages.window() });
    if (answer && asked === query) show(answer, asked);
  } catch (error) {
    if (asked !== query) return;
    $("key-result").hidden = true;
    tell(outcome, "refused", error.status ? "Could not look it up:" : "No answer:", error.message);
    clearOnRecovery(outcome, error);
  }
}

// named adds what names a key to the node, which sends no secret back.
function named(key, asked) {
  const typed = key.given.map((name) => [name, asked.attributes[name]]);
  return { ...key, text: keyText(key.key), attributes: Object.fromEntries([...key.key, ...typed]) };
}

function show(answer, asked) {
  const keys = answer.rules.items.map((key) => named(key, asked));
  const refusing = answer.refusing.map((key) => named(key, asked));
  const create = () => keyRow({ reset: (key) => askReset([key]), grant: (key) => askGrant(key, outcome, load) });
  sync($("key-rules"), keys, (key) => JSON.stringify([key.rule, key.key]), create, { hold: false });
  pages.show(answer.rules);

  $("key-summary").className = answer.outage || answer.closed > 0 ? "refused" : "allowed";
  setText($("key-verdict"), verdict(answer));
  setText($("key-time"), `As of ${clock(answer.now)}. ${remarks(answer)}`);
  $("key-reset-all").hidden = refusing.length < 2;
  setText($("key-reset-all"), `Reset all ${count(refusing.length)}`);
  $("key-reset-all").onclick = () => askReset(refusing);
  $("key-filter").parentNode.hidden = answer.total <= 10;
  $("key-lacking").replaceChildren(...lacking(answer.lacking));
  $("key-result").hidden = false;
}

function verdict({ total, closed, refusing, outage }) {
  if (outage) return "The store did not answer, so usage and bans in it are unknown.";
  if (total === 0) return "No rule has this key.";
  if (closed > 0) return `Refused under ${count(closed)} of ${plural(total, "rule")}.`;
  if (refusing.length > 0) return `It has room now, but was lately refused under ${plural(refusing.length, "rule")}.`;
  return total === 1 ? "Its rule does not refuse it." : `None of its ${plural(total, "rule")} refuses it.`;
}

function remarks({ total, rules, strangers, silent, unmatched }) {
  return [
    ...strangers.map((source) => `The ${source} does not know this value.`),
    ...silent.map((source) => `The ${source} did not answer, so rules may be missing.`),
    unmatched > 0 ? `Left out: ${plural(unmatched, "rule")} for other requests.` : "",
    total > 0 && rules.total === 0 ? "No rule's name has that in it." : "",
  ].join(" ");
}

function lacking(names) {
  if (names.length === 0) return [];
  const buttons = names.map((name) => {
    const button = el("button", "", name);
    button.onclick = () => {
      const others = [...$("key-lines").children].filter((line) => line.firstChild.value === name);
      const input = others[0]?.lastChild ?? addLine(name);
      input.focus();
      input.select();
    };
    return button;
  });
  return [el("span", "", "Other rules need the real value of"), ...buttons];
}

function askReset(keys) {
  const texts = [...new Set(keys.map((key) => key.text))].join(", ");
  const where = keys.length > 5 ? plural(keys.length, "rule") : keys.map((key) => key.rule).join(", ");
  confirmReset(texts, where, async () => {
    const asked = query;
    let done = 0;
    for (const key of keys) {
      const cleared = await resetKey(key, outcome, keys.length > 1 ? ` (${done + 1} of ${keys.length})` : "");
      if (!cleared) break;
      done++;
    }
    if (done > 1 && done === keys.length) tell(outcome, "allowed", "Reset", el("span", "key", texts), ` under ${where}.`);
    if (asked !== query) return;
    $("key-title").focus(); // the button may be about to go
    await load();
  });
}
