// The foot of a list that the server cuts. Its twin there is package paging.

import { el, setText } from "./dom.js";
import { count, plural } from "./format.js";

const first = 25;
const most = 100;

// pager says how much of a list is shown, and calls load() when the reader wants
// another part. The list grows to 100 items, and then moves on by pages.
//
//   node      goes after the list, and is hidden while the list is whole
//   window()  is the {offset, n} to ask the server for
//   show(l)   takes its answer, {items, offset, total}
//   rewind()  goes back to the start, as for a new search
export function pager(noun, load) {
  let offset = 0;
  let n = first;
  const note = el("span", "note");
  const back = button("Previous", () => (offset = Math.max(offset - n, 0)));
  const more = button("Show more", () => {
    if (n < most) n += first;
    else offset += n;
  });
  const node = el("div", "pager", note, back, more);
  node.hidden = true;

  function button(label, move) {
    const control = el("button", "", label);
    control.type = "button";
    control.onclick = () => {
      move();
      load();
    };
    return control;
  }

  function show(list) {
    if (offset >= list.total) offset = list.offset; // the list has shrunk
    const end = list.offset + list.items.length;
    const part = list.offset > 0 ? `${count(list.offset + 1)}–${count(end)}` : count(end);
    setText(note, `Showing ${part} of ${plural(list.total, noun)}`);
    setText(more, n < most ? "Show more" : "Next");
    back.hidden = list.offset === 0;
    more.hidden = end >= list.total;
    node.hidden = back.hidden && more.hidden;
  }

  function rewind() {
    offset = 0;
    n = first;
  }
  return { node, show, rewind, window: () => ({ offset, n }) };
}
