import { call, newest } from "./call.js";
import { $, el, setText, sync } from "./dom.js";
import { count, duration } from "./format.js";

const most = 25;
const callTop = newest();
let state;

// loadTop shows the most refused keys of the rules whose names pass the filter.
export async function loadTop(next = state) {
  state = next;
  const { filter } = state;
  const top = await callTop("v1/top?" + new URLSearchParams(topQuery(state)));
  if (!top) return;
  const rules = top.rules.filter((r) => r.rule.toLowerCase().includes(filter));
  const keys = rules.flatMap((r) => r.keys.map((k) => ({ ...k, rule: r.rule, shadow: r.shadow, names: r.key })));
  // Those who are really refused come first.
  keys.sort((a, b) => Number(a.shadow) - Number(b.shadow) || b.refused - a.refused);
  const shown = keys.slice(0, most);
  const peak = Math.max(...shown.map((k) => k.refused));
  for (const key of shown) key.share = key.refused / peak;
  sync($("top"), shown, (k) => JSON.stringify([k.rule, keyText(k)]), keyRow);
  setText($("top-span"), `last ${duration(Math.max(top.window_ms, 1000))}`);
  setText($("top-note"), listNote(keys, rules, filter));
}

// topQuery asks for fewer keys of each rule, the more rules there are.
function topQuery({ matching, rules, total }) {
  if (matching === 1) return { rule: rules[0].name, n: most };
  return { n: Math.min(Math.ceil(250 / total), most) };
}

function listNote(keys, rules, filter) {
  if (keys.length > most) return "Filter the rules by name to see other keys.";
  if (keys.length > 0) return "";
  if (rules.length > 0) return "Refusals are spread over many keys; none stands out.";
  return filter ? "The filtered rules have refused nothing lately." : "Nothing has been refused lately.";
}

function tagOf(key) {
  if (key.shadow) return "shadow";
  return key.banned ? "banned" : "";
}

const keyText = (k) => k.names.map((name) => `${name}=${k.attributes[name]}`).join(" ") || "all requests";

function keyRow(key) {
  const tag = el("span", "tag");
  const refused = el("p", "count");
  const bar = el("div", "bar");
  const button = el("button", "", "Reset");
  button.ariaLabel = `Reset ${keyText(key)} under ${key.rule}`;
  button.onclick = () => confirmReset(key);
  const title = el("div", "", el("p", "key", keyText(key)), el("p", "note", el("bdi", "", key.rule), tag));
  const node = el("li", "", title, el("div", "", refused, bar), button);
  return {
    node,
    update(k) {
      node.className = k.shadow ? "shadow" : "refused";
      setText(tag, tagOf(k));
      setText(refused, count(k.refused));
      bar.style.setProperty("--share", `${100 * k.share}%`);
    },
  };
}

function confirmReset(key) {
  const dialog = $("confirm");
  setText($("confirm-key"), keyText(key));
  setText($("confirm-rule"), key.rule);
  // Not onclose, which can come late, when the dialog is asking about another key.
  dialog.onsubmit = (event) => {
    if (event.submitter.value === "reset") reset(key);
  };
  dialog.showModal();
}

async function reset(key) {
  const tell = (tone, title, text) => {
    const outcome = $("reset-outcome");
    outcome.className = tone;
    outcome.replaceChildren(el("b", "", title), " ", el("span", "key", keyText(key)), ` under ${key.rule}: ${text}`);
  };
  try {
    const was = await call("v1/reset", { rule: key.rule, attributes: key.attributes });
    const cleared = [];
    if (was.had_usage) cleared.push("usage");
    if (was.had_ban) cleared.push("ban");
    if (cleared.length > 0) tell("allowed", "Reset", `cleared its ${cleared.join(" and ")}.`);
    else tell("allowed", "Nothing to reset for", "it had no usage and no ban.");
  } catch (error) {
    tell("refused", error.status ? "Could not reset" : "No answer about", error.message);
    return;
  }
  $("top-title").focus(); // the key's row is about to go
  await loadTop().catch(() => {}); // the banner tells of a lost connection
}
