// Text reaches the page only as text nodes, so it is never read as markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function selected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// setText leaves unchanged text alone, so that a selection in it lasts.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap();

// redraw replaces a node's children when the data that they show has changed.
export function redraw(node, data, build) {
  const text = JSON.stringify(data);
  if (drawn.get(node) === text) return;
  drawn.set(node, text);
  node.replaceChildren(...build());
}

const aimMillis = 3000;
let aimingUntil = 0;

// Only a mouse aims. On a touch screen :hover sticks to whatever was tapped last.
function noteAim(event) {
  aimingUntil = event.pointerType === "mouse" ? performance.now() + aimMillis : 0;
}
for (const type of ["pointermove", "pointerdown", "keydown"]) document.addEventListener(type, noteAim);

const aimedAt = (node) => performance.now() < aimingUntil && node.matches(":hover");

const rows = new WeakMap();

// sync keeps a row for each item, and no other. create(item) returns {node, update(item)}.
// Moving a node would drop its focus or selection, so rows in use stay where
// they are and the rest move around them. Under a moving mouse, none moves.
export function sync(list, items, keyOf, create, { hold = aimedAt(list) } = {}) {
  if (!rows.has(list)) rows.set(list, new Map());
  const known = rows.get(list);
  const wanted = new Set();
  for (const item of items) {
    const key = keyOf(item);
    if (!known.has(key)) known.set(key, create(item));
    const row = known.get(key);
    row.update?.(item);
    wanted.add(row.node);
  }
  for (const [key, { node }] of known) {
    if (wanted.has(node)) continue;
    node.remove();
    known.delete(key);
  }
  if (hold) {
    const added = [...wanted].filter((node) => node.parentNode !== list);
    list.append(...added);
  } else {
    arrange(list, [...wanted]);
  }
}

function inUse(node) {
  return node.contains(document.activeElement) || selected(node);
}

// arrange puts the nodes in the list in order, from the last, and moves none that is in use.
function arrange(list, nodes) {
  let next = null;
  for (const node of nodes.toReversed()) {
    const isNew = node.parentNode !== list;
    const misplaced = node.nextSibling !== next;
    if (isNew || (misplaced && !inUse(node))) list.insertBefore(node, next);
    next = node;
  }
}
