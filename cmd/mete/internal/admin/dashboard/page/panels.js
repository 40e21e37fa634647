// The panels that appear only when the rules have their feature.

import { $ } from "./dom.js";
import { quotas, spend } from "./quotas.js";
import { sources } from "./sources.js";
import { tenants } from "./tenants.js";

const all = [quotas, spend, tenants, sources];
$("panels").append(...all.map((panel) => panel.node));

export function showPanels(state) {
  for (const panel of all) panel.show(state);
}
