import { newest } from "./call.js";
import { chart, current, kinds } from "./chart.js";
import { $, el, setText, sync } from "./dom.js";
import { clock, date, plural, rate } from "./format.js";
import { showKeyAttributes } from "./keyform.js";
import { recovered } from "./outage.js";
import { showPanels } from "./panels.js";
import { rulesList } from "./rules.js";
import { sourceTroubles } from "./sources.js";
import { loadTop } from "./top.js";
import { showAttributes } from "./try.js";

const call = newest();
let state; // the node's last answer
let lost; // the error of the last refresh, if it failed
let pointed = null; // how many points back the pointer is

const graph = chart((back) => {
  pointed = back;
  if (state) showFigures();
});
$("chart").append(graph.node);
const rules = rulesList(refresh);

function showFigures() {
  const figures = $("traffic").querySelectorAll("dd");
  kinds.forEach((kind, i) => {
    const points = state.requests[kind];
    const value = pointed === null ? current(points) : points.at(-1 - pointed);
    setText(figures[i], value === undefined ? "–" : rate(value));
  });
  let moment = "per second";
  if (pointed !== null) moment += `, at ${clock(new Date(state.now) - pointed * state.step_ms)}`;
  setText($("moment"), moment);
}

function showHealth({ store, source }) {
  const redis = store.down ? "▲ Redis is down" : `Redis is up · ${plural(store.nodes, "node")}`;
  setText($("store"), store.redis ? redis : "this process");
  $("store").classList.toggle("bad", store.down);
  setText($("memory"), store.memory);
  $("memory-meter").value = store.full;
  setText($("version"), `${source.version} · loaded ${clock(source.loaded)}`);
  $("version").title = `From ${source.name}, ${date(source.loaded)}`;
  $("version").classList.toggle("bad", Boolean(source.error));
}

// troubles returns a title and a text for each banner.
function troubles() {
  const found = [];
  const add = (title, text) => found.push({ title, text });
  if (lost?.status === 401) {
    found.push({ title: "Sign in again.", text: "This node's admin token has changed.", signIn: true });
  } else if (lost) {
    const cause = lost.status ? `It answered: ${lost.message}.` : "It does not answer.";
    const age = state ? ` The figures below are from ${clock(state.now)}.` : "";
    add("The connection to this node is lost.", `${cause} Trying again.${age}`);
  }
  if (!state) return found;
  const { store, source } = state;
  if (source.error) {
    add(`The rules failed to reload. Version ${source.version} stays in force.`, source.error);
  }
  if (store.save_error) {
    add("Usage is not being saved, so a restart would lose it.", store.save_error);
  }
  if (store.down) {
    add(
      "Redis is down, so decisions are degraded.",
      "Each rule's on_failure decides: by default, this node admits its share of the limit.",
    );
  } else if (store.degraded) {
    add(
      "Some decisions are degraded.",
      "In the last few seconds the store failed or had no room, and on_failure decided.",
    );
  }
  found.push(...sourceTroubles(state));
  if (store.full > 0.9) {
    add("The memory budget is nearly used up.", "Once it is, on_failure decides new keys. Raise --max-memory.");
  }
  return found;
}

function banner({ title, text, signIn }) {
  const node = el("div", "banner", el("b", "", title), el("p", "", text));
  if (signIn) {
    const button = node.appendChild(el("button", "primary", "Sign in"));
    // The browser asks for the token when it loads an address that has none.
    button.onclick = () => location.replace(location.origin + location.pathname);
  }
  return { node };
}

function showTroubles() {
  const found = troubles();
  sync($("banners"), found, JSON.stringify, banner, { hold: false });
  document.body.classList.toggle("stale", Boolean(lost));
  document.title = `${found.length ? "▲ " : ""}mete · ${location.host}`;
}

async function refresh() {
  let next;
  try {
    next = await call("dashboard/state?" + rules.query());
    if (next) await Promise.all([loadTop(), showKeyAttributes(next.source)]);
    lost = null;
  } catch (error) {
    lost = error;
  }
  if (next) {
    state = next;
    showHealth(state);
    showPanels(state);
    showFigures();
    graph.draw(state.requests, state);
    rules.show(state);
    showAttributes(state.attributes);
  }
  if (!lost && state && !state.store.down) recovered();
  showTroubles();
}

async function poll() {
  if (!document.hidden || !state) await refresh();
  setTimeout(poll, state?.step_ms ?? 2000);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refresh();
});
poll();
