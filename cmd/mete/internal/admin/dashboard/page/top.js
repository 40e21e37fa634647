import { $, call, el, newest, setText, sync } from "./dom.js";
import { count, duration } from "./format.js";

const most = 25;
const callTop = newest();
let state;

// loadTop shows the most refused keys of the rules whose names pass the filter.
export async function loadTop(next = state) {
  state = next;
  const { filter } = state;
  // The more rules there are, the fewer keys of each are asked for.
  const query = state.matching === 1 ? { rule: state.rules[0].name, n: most } : { n: Math.min(Math.ceil(250 / state.total), most) };
  const top = await callTop("v1/top?" + new URLSearchParams(query));
  if (!top) return;
  const rules = top.rules.filter((r) => r.rule.toLowerCase().includes(filter));
  const keys = rules.flatMap((r) => r.keys.map((k) => ({ ...k, rule: r.rule, shadow: r.shadow, names: r.key })));
  // Those who are really refused come first.
  keys.sort((a, b) => a.shadow - b.shadow || b.refused - a.refused);
  const shown = keys.slice(0, most), peak = Math.max(...shown.map((k) => k.refused));
  sync($("top"), shown.map((k) => ({ ...k, share: k.refused / peak })), (k) => JSON.stringify([k.rule, keyText(k)]), keyRow);
  setText($("top-span"), `last ${duration(Math.max(top.window_ms, 1000))}`);
  let note = "";
  if (keys.length > most) note = "Filter the rules by name to see other keys.";
  if (!keys.length) note = rules.length ? "Refusals are spread over many keys; none stands out." : filter ? "The filtered rules have refused nothing lately." : "Nothing has been refused lately.";
  setText($("top-note"), note);
}

const keyText = (k) => k.names.map((name) => `${name}=${k.attributes[name]}`).join(" ") || "all requests";

function keyRow(key) {
  const tag = el("span", "tag"), refused = el("p", "count"), bar = el("div", "bar"), button = el("button", "", "Reset");
  button.ariaLabel = `Reset ${keyText(key)} under ${key.rule}`;
  button.onclick = () => confirmReset(key);
  const node = el("li", "", el("div", "", el("p", "key", keyText(key)), el("p", "note", el("bdi", "", key.rule), tag)), el("div", "", refused, bar), button);
  return {
    node,
    update(k) {
      node.className = k.shadow ? "shadow" : "refused";
      setText(tag, k.shadow ? "shadow" : k.banned ? "banned" : "");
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
    $("reset-outcome").className = tone;
    $("reset-outcome").replaceChildren(el("b", "", title), " ", el("span", "key", keyText(key)), ` under ${key.rule}: ${text}`);
  };
  try {
    const was = await call("v1/reset", { rule: key.rule, attributes: key.attributes });
    const cleared = [was.had_usage && "usage", was.had_ban && "ban"].filter(Boolean).join(" and ");
    tell("allowed", cleared ? "Reset" : "Nothing to reset for", cleared ? `cleared its ${cleared}.` : "it had no usage and no ban.");
  } catch (error) {
    return tell("refused", error.status ? "Could not reset" : "No answer about", error.message);
  }
  $("top-title").focus(); // the key's row is about to go
  await loadTop().catch(() => {}); // the banner tells of a lost connection
}
