// A panel with one list, which the server searches and cuts.

import { newest } from "./call.js";
import { openKey } from "./customer.js";
import { el, setText, sync } from "./dom.js";
import { keyText } from "./format.js";
import { pager } from "./pager.js";

// listPanel returns {node, show(state)}. A view is one list that the panel can have:
//
//   path, noun         its route, and what it lists
//   label              its name, if the panel has several
//   applies(panels)    whether the rules call for it
//   id(item)           what tells its rows apart
//   name(item)         the node that heads a row
//   row(item, state)   the rest of a row: {figure, note, part, alarm}
//   covers(list, state) and empty(list), what is said beneath
export function listPanel(id, title, views) {
  const call = newest();
  const search = el("input");
  search.type = "search";
  search.placeholder = "Search";
  search.ariaLabel = `Search ${title}`;
  search.spellcheck = false;
  const choice = el("select", "", ...views.map((view) => new Option(view.label)));
  choice.ariaLabel = `${title} by`;
  const rows = el("ol");
  rows.tabIndex = 0; // so that keys can scroll it
  rows.ariaLabel = title;
  const empty = el("p", "foot");
  const fault = el("p", "foot bad");
  const covers = el("p", "note foot");
  const pagers = views.map((view) => pager(view.noun, load));
  const foot = el("div");
  const header = el("header", "", el("h2", "", title), choice, search);
  const node = el("section", "listing", header, rows, empty, foot, fault, covers);
  node.id = id;
  node.ariaLabel = title;
  node.hidden = true;
  let state;
  let drawn; // the view whose rows are in the list
  let waiting = 0;

  async function load() {
    const view = views[choice.selectedIndex];
    const pages = pagers[choice.selectedIndex];
    waiting++;
    try {
      const list = await call(`${view.path}?${new URLSearchParams({ filter: search.value, ...pages.window() })}`);
      if (list) draw(view, pages, list);
    } catch (error) {
      setText(fault, `This list is out of date: ${error.message}`);
    } finally {
      waiting--;
    }
  }

  function draw(view, pages, list) {
    if (view !== drawn) foot.replaceChildren(pages.node);
    drawn = view;
    const idOf = (item) => JSON.stringify([view.path, view.id(item)]);
    sync(rows, list.items, idOf, (item) => row(view.name(item), (next) => view.row(next, state)));
    pages.show(list);
    const nothing = search.value.trim() ? "Nothing in this list matches." : view.empty(list);
    setText(empty, list.total === 0 ? nothing : "");
    const error = list.error ?? list.scan?.error;
    setText(fault, error ? `The store could not be read, so figures are as last seen: ${error}` : "");
    setText(covers, view.covers(list, state));
  }

  function show(next) {
    state = next;
    const offered = views.map((view) => view.applies(state.panels));
    offered.forEach((applies, i) => (choice.options[i].hidden = !applies));
    choice.hidden = offered.filter(Boolean).length < 2;
    node.hidden = !offered.includes(true);
    if (node.hidden) return;
    if (!offered[choice.selectedIndex]) choice.selectedIndex = offered.indexOf(true);
    if (waiting === 0) load();
  }

  choice.onchange = search.oninput = () => {
    for (const pages of pagers) pages.rewind();
    load();
  };
  return { node, show };
}

function row(name, describe) {
  const figure = el("p", "amount");
  const note = el("p", "note");
  const gauge = el("div", "gauge");
  const node = el("li", "", name, figure, note, gauge);
  return {
    node,
    update(item) {
      const shown = describe(item);
      node.className = shown.alarm ? "refused" : "allowed";
      setText(figure, shown.figure);
      setText(note, shown.note.filter(Boolean).join(" · "));
      gauge.hidden = shown.part === undefined;
      gauge.style.setProperty("--share", `${100 * Math.min(shown.part ?? 0, 1)}%`);
    },
  };
}

export const pairsOf = (key) => key.map(({ name, value }) => [name, value]);

// keyLink leads to the key's own panel.
export function keyLink({ key, rule }) {
  const pairs = pairsOf(key);
  if (pairs.length === 0) return el("p", "key", keyText(pairs));
  const button = el("button", "key link", keyText(pairs));
  button.onclick = () => openKey(Object.fromEntries(pairs), rule);
  return button;
}

// isolated keeps a name in a right-to-left script from reordering the figures beside it.
export const isolated = (text) => `\u2068${text}\u2069`;

// percent rounds down, so that 100% means that nothing is left.
export function percent(used, of) {
  const whole = Math.floor((100 * used) / of);
  return whole === 0 && used > 0 ? "<1%" : `${whole}%`;
}
