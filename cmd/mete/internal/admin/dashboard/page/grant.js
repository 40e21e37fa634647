// The dialog that grants units to a key.

import { call } from "./call.js";
import { $, el, setText } from "./dom.js";
import { count, exactDollars } from "./format.js";
import { isOutage } from "./outage.js";
import { tell } from "./reset.js";

const dialog = $("grant");
const input = $("grant-amount");
// Grants that may have been made, by rule and key. Sent again with the same id, each counts once.
const unconfirmed = new Map();

// Not randomUUID, which a page on plain HTTP does not have.
const newID = () => `dashboard-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

$("grant-cancel").onclick = () => dialog.close();

// askGrant tells of a grant in status, and then calls granted().
export function askGrant(key, status, granted) {
  const name = JSON.stringify([key.rule, key.text]);
  const scale = key.dollars ? 1e6 : 1;
  const amount = key.dollars ? exactDollars : count;
  setText($("grant-key"), key.text);
  setText($("grant-rule"), key.rule);
  setText($("grant-unit"), key.dollars ? "Dollars to add" : "Units to add");
  input.min = input.step = key.dollars ? "0.000001" : "1";
  input.max = (1e15 - 1) / scale;
  input.value = unconfirmed.has(name) ? unconfirmed.get(name).units / scale : "";
  showProblem("");

  function showProblem(text) {
    const isRetry = unconfirmed.has(name);
    const advice = isRetry ? "The grant may have been made. Send it again, and it counts once." : "";
    setText($("grant-problem"), `${text} ${advice}`.trim());
    setText($("grant-send"), isRetry ? "Send again" : "Grant");
    input.readOnly = isRetry;
  }

  dialog.onsubmit = async (event) => {
    event.preventDefault();
    const isRetry = unconfirmed.has(name);
    const grant = unconfirmed.get(name) ?? { id: newID(), units: Math.round(input.valueAsNumber * scale) };
    unconfirmed.set(name, grant);
    const handler = dialog.onsubmit;
    const isAsking = () => dialog.open && dialog.onsubmit === handler; // and not about another key by now
    const about = [el("span", "key", key.text), ` under ${key.rule}`];
    try {
      await call("v1/grant", { rule: key.rule, attributes: key.attributes, dollars: key.dollars, ...grant });
    } catch (error) {
      const wasNeverMade = !isOutage(error) && !isRetry;
      if (wasNeverMade) unconfirmed.delete(name);
      const problem = isOutage(error) ? "It was not confirmed." : `It was turned down: ${error.message}.`;
      if (isAsking()) showProblem(problem);
      else tell(status, "refused", "Grant to", ...about, `: ${problem}`);
      return;
    }
    unconfirmed.delete(name);
    if (isAsking()) dialog.close();
    tell(status, "allowed", `Granted ${amount(grant.units)}`, "to ", ...about, ".");
    granted();
  };
  dialog.showModal();
}
