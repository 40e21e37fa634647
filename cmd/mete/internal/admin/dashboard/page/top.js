import { call, newest } from "./call.js";
import { $, el, setText, sync } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { pager } from "./pager.js";

const callTop = newest();
const reload = () => loadTop().catch(() => {}); // the banner tells of a lost connection
const pages = pager("key", reload);
$("top").after(pages.node);
$("top-filter").oninput = () => {
  pages.rewind();
  reload();
};

// loadTop shows the most refused keys of all rules, as the node ranks them.
export async function loadTop() {
  const filter = $("top-filter").value.trim();
  const top = await callTop("dashboard/top?" + new URLSearchParams({ filter, ...pages.window() }));
  if (!top) return;
  const keys = top.keys.items;
  const peak = Math.max(...keys.map((k) => k.refused));
  for (const key of keys) key.share = key.refused / peak;
  sync($("top"), keys, (k) => JSON.stringify([k.rule, keyText(k)]), keyRow);
  pages.show(top.keys);
  setText($("top-span"), `last ${duration(Math.max(top.window_ms, 1000))}`);
  setText($("top-note"), listNote(top, filter));
}

function listNote({ keys, unlisted }, filter) {
  const notes = [];
  if (keys.total === 0 && filter) notes.push("No listed key or rule has that in it.");
  if (unlisted > 0) notes.push(`Not listed: ${plural(unlisted, "refusal")}, spread over more keys than a rule keeps.`);
  else if (keys.total === 0 && !filter) notes.push("Nothing has been refused lately.");
  return notes.join(" ");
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
  await reload();
}
