import { newest } from "./call.js";
import { chart, current, plot, smooth } from "./chart.js";
import { $, el, redraw, setText, sync } from "./dom.js";
import { count, date, duration, plural, rate } from "./format.js";
import { pager } from "./pager.js";

let state;
const opened = new Set(); // the names of the rules that are being read

// rulesList calls load() when the reader wants other rules. query() is what to ask the node for.
export function rulesList(load) {
  const pages = pager("rule", load);
  $("rules").after(pages.node);
  $("filter").oninput = () => {
    pages.rewind();
    load();
  };
  return {
    query() {
      const query = new URLSearchParams({ filter: $("filter").value, ...pages.window() });
      for (const name of opened) query.append("open", name);
      return query;
    },
    show(next) {
      state = next;
      const rules = [...state.rules.items, ...state.open];
      sync($("rules"), rules, (rule) => rule.name, ruleRow);
      for (const name of opened) {
        if (!rules.some((rule) => rule.name === name)) opened.delete(name);
      }
      pages.show(state.rules);
      setText($("rules-note"), state.rules.total === 0 ? "No rule has that in its name." : "");
    },
  };
}

function termsOf(rule) {
  let text = rule.terms;
  if (rule.overrides) text += ` · ${plural(rule.overrides, "override")}`;
  if (rule.temporary) text += ` (${count(rule.temporary)}\u00a0temporary)`;
  return text;
}

function showRate(node, tone, points, unit) {
  const value = current(points);
  node.className = `rate ${value ? tone : "zero"}`;
  node.ariaLabel = `${rate(value)} ${unit} per second`;
  setText(node, rate(value));
}

function ruleRow({ name }) {
  const tag = el("span", "tag");
  const terms = el("span", "note");
  const allowed = el("span");
  const refused = el("span");
  const spark = plot();
  const detail = ruleDetail(name);
  const title = el("span", "", el("b", "", name), tag, terms);
  const summary = el("summary", "rule-row", title, el("span", "spark", spark.node), allowed, refused);
  const node = el("details", "rule", summary, detail.node);
  let series;
  node.ontoggle = () => {
    if (!node.open) {
      opened.delete(name);
      return;
    }
    opened.add(name);
    detail.show(series);
  };
  return {
    node,
    update(rule) {
      series = rule.series;
      setText(tag, rule.shadow ? "shadow" : "");
      setText(terms, termsOf(rule));
      spark.draw(smooth(series), state);
      showRate(allowed, "", series.allowed, "allowed");
      if (rule.shadow) showRate(refused, "shadow", series.shadow, "shadow-refused");
      else showRate(refused, "refused", series.refused, "refused");
      if (node.open) detail.show(series);
    },
  };
}

function ruleDetail(name) {
  const graph = chart();
  const words = el("dl", "words");
  const list = el("ol", "overrides");
  const note = el("p", "note");
  const pages = pager("override", load);
  const values = pager("value", load);
  const filter = el("input");
  filter.type = "search";
  filter.placeholder = "Filter by value";
  filter.ariaLabel = `Filter the values and overrides of ${name}`;
  filter.oninput = () => {
    pages.rewind();
    values.rewind();
    load();
  };
  filter.hidden = true;
  const overrides = el("div", "", el("header", "", el("h3", "", "Overrides")), list, note, pages.node);
  overrides.hidden = true;
  const call = newest();

  async function load() {
    const { offset, n } = values.window();
    const query = new URLSearchParams({ name, filter: filter.value, ...pages.window() });
    query.set("values_offset", offset);
    query.set("values_n", n);
    const rule = await call(`dashboard/rule?${query}`).catch(() => null);
    if (!rule) return; // the banner tells of a lost connection
    redraw(words, rule.words, () => rule.words.flatMap((w) => [el("dt", "", w.label), el("dd", "", w.text)]));
    sync(list, rule.overrides.items, JSON.stringify, overrideRow, { hold: false });
    pages.show(rule.overrides);
    values.show(rule.values);
    setText(note, rule.overrides.total === 0 ? "No override has that in its match." : "");
    if (filter.value) return; // what a search hides must not take the search with it
    overrides.hidden = rule.overrides.total === 0;
    filter.hidden = rule.overrides.total <= 5 && rule.values.total === 0;
  }
  return {
    node: el("div", "detail", graph.node, words, filter, overrides, values.node),
    show(series) {
      graph.draw(series, state);
      load();
    },
  };
}

function overrideRow(o) {
  const tag = el("span", "tag");
  const facts = o.words.map((w) => `${w.label} ${w.text}`);
  if (o.until) facts.push(`until ${date(o.until)}`);
  const title = el("p", "", `${count(o.number)}. For ${o.for}`, tag);
  const node = el("li", "", title, el("p", "note", facts.join(" · ")));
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
