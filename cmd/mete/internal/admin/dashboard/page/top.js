import { newest } from "./call.js";
import { openKey } from "./customer.js";
import { $, el, setText, sync } from "./dom.js";
import { count, duration, keyText, plural } from "./format.js";
import { pager } from "./pager.js";
import { confirmReset, resetKey } from "./reset.js";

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
  sync($("top"), keys, (k) => JSON.stringify([k.rule, textOf(k)]), keyRow);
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

const textOf = (k) => keyText(k.names.map((name) => [name, k.attributes[name]]));

function keyRow(key) {
  const tag = el("span", "tag");
  const refused = el("p", "count");
  const bar = el("div", "bar");
  const button = el("button", "", "Reset");
  button.ariaLabel = `Reset ${textOf(key)} under ${key.rule}`;
  button.onclick = () => askReset(key, textOf(key));
  const link = el("button", "key link", textOf(key));
  link.onclick = () => openKey(key.attributes, key.rule);
  const title = el("div", "", link, el("p", "note", el("bdi", "", key.rule), tag));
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

function askReset({ rule, attributes }, text) {
  confirmReset(text, rule, async () => {
    const cleared = await resetKey({ rule, attributes, text }, $("reset-outcome"));
    if (!cleared) return;
    $("top-title").focus(); // the key's row is about to go
    await reload();
  });
}
