import { chart, current, plot, smooth } from "./chart.js";
import { $, el, newest, redraw, setText, sync } from "./dom.js";
import { count, date, duration, plural, rate } from "./format.js";

let state, filtered = "";

export function showRules(next) {
  state = next;
  const hold = $("rules").matches(":hover") && filtered === state.filter;
  filtered = state.filter;
  sync($("rules"), state.rules, (rule) => rule.name, ruleRow, { hold });
  let note = "";
  if (state.matching === 0) note = "No rule has that in its name.";
  if (state.matching > state.rules.length) note = `The busiest ${state.rules.length} of ${plural(state.matching, "rule")}. Filter to find the rest.`;
  setText($("rules-note"), note);
}

function showRate(node, tone, points, unit) {
  const value = current(points);
  node.className = `rate ${value ? tone : "zero"}`;
  node.ariaLabel = `${rate(value)} ${unit} per second`;
  setText(node, rate(value));
}

function ruleRow({ name }) {
  const tag = el("span", "tag"), terms = el("span", "note"), allowed = el("span"), refused = el("span");
  const spark = plot(), detail = ruleDetail(name);
  const summary = el("summary", "rule-row", el("span", "", el("b", "", name), tag, terms), el("span", "spark", spark.node), allowed, refused);
  const node = el("details", "rule", summary, detail.node);
  let series;
  node.ontoggle = () => node.open && detail.show(series);
  return {
    node,
    update(rule) {
      series = rule.series;
      setText(tag, rule.shadow ? "shadow" : "");
      setText(terms, rule.terms + (rule.overrides ? ` · ${plural(rule.overrides, "override")}` : "") + (rule.temporary ? ` (${count(rule.temporary)}\u00a0temporary)` : ""));
      spark.draw(smooth(series), state);
      showRate(allowed, "", series.allowed, "allowed");
      if (rule.shadow) showRate(refused, "shadow", series.shadow, "shadow-refused");
      else showRate(refused, "refused", series.refused, "refused");
      if (node.open) detail.show(series);
    },
  };
}

function ruleDetail(name) {
  const graph = chart(), words = el("dl", "words"), list = el("ol", "overrides"), note = el("p", "note"), filter = el("input");
  Object.assign(filter, { type: "search", placeholder: "Filter by value", ariaLabel: `Filter the overrides of ${name}`, oninput: load });
  const overrides = el("div", "", el("header", "", el("h3", "", "Overrides"), filter), list, note);
  overrides.hidden = true;
  const call = newest();

  async function load() {
    const rule = await call("dashboard/rule?" + new URLSearchParams({ name, filter: filter.value })).catch(() => null);
    if (!rule) return; // the banner tells of a lost connection
    redraw(words, rule.words, () => rule.words.flatMap((w) => [el("dt", "", w.label), el("dd", "", w.text)]));
    overrides.hidden = rule.total === 0;
    filter.hidden = rule.total <= 5 && !filter.value;
    sync(list, rule.overrides, (o) => JSON.stringify(o), overrideRow, { hold: false });
    setText(note, rule.overrides.length < rule.total ? `${rule.overrides.length} of ${plural(rule.total, "override")}.` : "");
  }
  return {
    node: el("div", "detail", graph.node, words, overrides),
    show(series) {
      graph.draw(series, state);
      load();
    },
  };
}

function overrideRow(o) {
  const tag = el("span", "tag");
  const admits = o.words.map((w) => `${w.label} ${w.text}`).concat(o.until ? `until ${date(o.until)}` : []).join(" · ");
  const node = el("li", "", el("p", "", `${count(o.number)}. For ${o.for}`, tag), el("p", "note", admits));
  return {
    node,
    update() {
      if (!o.until) return;
      const left = new Date(o.until) - new Date(state.now);
      node.classList.toggle("ended", left <= 0);
      setText(tag, left > 0 ? `ends in ${duration(left)}` : "ended");
    },
  };
}
