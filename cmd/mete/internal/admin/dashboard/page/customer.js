import { $ } from "./dom.js";

// openKey shows a key in the panel "Look up a key". attributes has a value, real or as
// a list shows it, for each name. rule is the one that listed it, which a digest needs.
export function openKey(attributes, rule = "") {
  $("key-panel")?.dispatchEvent(new CustomEvent("open", { detail: { attributes, rule } }));
}
