// The form that names a key: a line for each attribute, with its name and its value.

import { call } from "./call.js";
import { $, el } from "./dom.js";

const examples = { ip: "192.0.2.7 or 2001:db8::/64" };
const lines = $("key-lines");
let names = [];
let version;

// showKeyAttributes offers the attributes of the rules in force, when those have changed.
export async function showKeyAttributes(source) {
  const loaded = `${source.version} ${source.loaded}`;
  if (loaded === version) return;
  names = await call("dashboard/key/attributes");
  version = loaded;
  for (const line of lines.children) offer(line, line.querySelector("select").value);
  $("key-add").hidden = names.length < 2;
}

// offer keeps the chosen name even if it has left the rules, so that no value changes its meaning.
function offer(line, chosen) {
  const select = line.querySelector("select");
  const all = chosen && !names.includes(chosen) ? [...names, chosen] : names;
  select.replaceChildren(...all.map((name) => new Option(name, name, false, name === chosen)));
  hint(line);
}

function hint(line) {
  const name = line.querySelector("select").value;
  line.querySelector("input").placeholder = Object.hasOwn(examples, name) ? examples[name] : "value, or name=value";
}

// addLine returns the new line's input. That has no name, so no form could put it in a URL.
export function addLine(name, value = "") {
  const select = el("select");
  select.ariaLabel = "Attribute";
  const input = el("input");
  input.ariaLabel = "Value";
  input.autocapitalize = "off";
  input.value = value;
  const line = el("div", "", select, input);
  select.onchange = () => hint(line);
  offer(line, name);
  lines.append(line);
  return input;
}

export function fillForm(attributes) {
  lines.replaceChildren();
  for (const [name, value] of Object.entries(attributes)) addLine(name, value);
  if (lines.children.length === 0) addLine();
}

// readForm returns the attributes that have values. It throws if one has two.
export function readForm() {
  const pairs = [...lines.children].flatMap((line) => {
    const text = line.querySelector("input").value.trim();
    return text === "" ? [] : pairsIn(text, line.querySelector("select").value);
  });
  const attributes = Object.fromEntries(pairs);
  const twice = pairs.find(([name, value]) => attributes[name] !== value);
  if (twice) throw new Error(`${twice[0]} has two values; look up one key at a time.`);
  return attributes;
}

// pairsIn reads "tenant=acme user=ann", as copied from a list. Other text is the line's own value.
function pairsIn(text, lineName) {
  const pairs = [];
  for (const word of text.split(" ")) {
    const name = names.find((n) => word.startsWith(`${n}=`));
    if (name) pairs.push([name, word.slice(name.length + 1)]);
    else if (pairs.length > 0) pairs.at(-1)[1] += ` ${word}`;
    else return [[lineName, text]];
  }
  return pairs;
}

$("key-add").onclick = () => {
  const taken = [...lines.querySelectorAll("select")].map((select) => select.value);
  addLine(names.find((name) => !taken.includes(name))).focus();
};
addLine();
