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

const rows = new WeakMap();

// sync keeps a row for each item. create(item) returns {node, update(item)}.
// Moving a node would drop its focus or selection, so rows in use stay where
// they are and the rest move around them. Under the pointer, none moves.
export function sync(list, items, keyOf, create, { hold = list.matches(":hover") } = {}) {
  if (!rows.has(list)) rows.set(list, new Map());
  const known = rows.get(list);
  const inUse = (node) => node.contains(document.activeElement) || selected(node);
  const wanted = new Set();
  for (const item of items) {
    const key = keyOf(item);
    if (!known.has(key)) known.set(key, create(item));
    known.get(key).update?.(item);
    wanted.add(known.get(key).node);
  }
  for (const [key, { node }] of known) {
    if (!wanted.has(node) && !inUse(node) && !(hold && node.matches(":hover"))) {
      node.remove();
      known.delete(key);
    }
  }
  let next = null;
  if (hold) return list.append(...[...wanted].filter((node) => node.parentNode !== list));
  for (const node of [...wanted].reverse()) {
    if (node.parentNode !== list || (node.nextSibling !== next && !inUse(node))) list.insertBefore(node, next);
    next = node;
  }
}

// call fetches JSON. Its errors have a status if the server answered.
export async function call(path, body) {
  // A page opened as user:password@host may not fetch relative to that address.
  const url = new URL(path, location.origin + location.pathname);
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { signal: AbortSignal.timeout(8000), ...post });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `status ${response.status}`), { status: response.status });
}

// newest wraps call so that an answer which a later one has overtaken is null.
export function newest() {
  let asked = 0, shown = 0;
  return async (...args) => {
    const turn = ++asked;
    const answer = await call(...args);
    if (turn < shown) return null;
    shown = turn;
    return answer;
  };
}
