// Resetting a key, from any panel.

import { call } from "./call.js";
import { $, el, setText } from "./dom.js";
import { clearOnRecovery } from "./outage.js";

// tell fills a panel's status line.
export function tell(status, tone, title, ...rest) {
  status.className = tone;
  status.replaceChildren(el("b", "", title), " ", ...rest);
}

export function confirmReset(text, rules, reset) {
  const dialog = $("confirm");
  setText($("confirm-key"), text);
  setText($("confirm-rule"), rules);
  // Not onclose, which can come late, when the dialog is asking about another key.
  dialog.onsubmit = (event) => {
    if (event.submitter.value === "reset") reset();
  };
  dialog.showModal();
}

// resetKey says in status how it went, and returns whether the key is clear.
export async function resetKey({ rule, attributes, text }, status, progress = "") {
  const say = (tone, title, what) => tell(status, tone, title, el("span", "key", text), ` under ${rule}${progress}: ${what}`);
  try {
    const was = await call("v1/reset", { rule, attributes });
    const cleared = [];
    if (was.had_usage) cleared.push("usage");
    if (was.had_ban) cleared.push("ban");
    if (cleared.length > 0) say("allowed", "Reset", `cleared its ${cleared.join(" and ")}.`);
    else say("allowed", "Nothing to reset for", "it had no usage and no ban.");
    return true;
  } catch (error) {
    say("refused", error.status ? "Could not reset" : "No answer about", error.message);
    clearOnRecovery(status, error);
    return false;
  }
}
