import { newest } from "./call.js";
import { chart, current, plot, smooth } from "./chart.js";
import { $, el, redraw, setText, sync } from "./dom.js";
import { count, date, duration, plural, rate } from "./format.js";

let state;
let lastFilter = "";

export function showRules(next) {
  state = next;
  const hold = $("rules").matches(":hover") && lastFilter === state.filter;
  lastFilter = state.filter;
  sync($("rules"), state.rules, (rule) => rule.name, ruleRow, { hold });
  setText($("rules-note"), listNote(state));
}

function listNote({ matching, rules }) {
  if (matching === 0) return "No rule has that in its name.";
  if (matching === rules.length) return "";
  return `The busiest ${rules.length} of ${plural(matching, "rule")}. Filter to find the rest.`;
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
    if (node.open) detail.show(series);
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
  const filter = el("input");
  filter.type = "search";
  filter.placeholder = "Filter by value";
  filter.ariaLabel = `Filter the overrides of ${name}`;
  filter.oninput = load;
  const overrides = el("div", "", el("header", "", el("h3", "", "Overrides"), filter), list, note);
  overrides.hidden = true;
  const call = newest();

  async function load() {
    const query = new URLSearchParams({ name, filter: filter.value });
    const rule = await call(`dashboard/rule?${query}`).catch(() => null);
    if (!rule) return; // the banner tells of a lost connection
    redraw(words, rule.words, () => rule.words.flatMap((w) => [el("dt", "", w.label), el("dd", "", w.text)]));
    overrides.hidden = rule.total === 0;
    filter.hidden = rule.total <= 5 && !filter.value;
    sync(list, rule.overrides, JSON.stringify, overrideRow, { hold: false });
    const shown = rule.overrides.length;
    setText(note, shown < rule.total ? `${shown} of ${plural(rule.total, "override")}.` : "");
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
