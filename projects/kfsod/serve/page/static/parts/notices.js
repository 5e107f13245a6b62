// What the user must hear of at once: lasting trouble in a banner, and news in a toast.

import { html, useEffect } from "../preact.js";
import { undo, unsaved } from "../state/outbox.js";
import { state, update } from "../state/store.js";
import { plural } from "../words.js";
import { Icon } from "./controls.js";

const TOAST_MS = 7000;

export function Notices() {
  const { toast } = state;
  useEffect(() => {
    const timer = toast && setTimeout(() => update({ toast: null }), TOAST_MS);
    return () => clearTimeout(timer);
  }, [toast]);
  const [trouble, waiting] = [state.outage ?? state.saveProblem, unsaved().length];
  return html`
    <div class="notices">
      ${
        trouble &&
        html` <p class="notice error" role="alert">
          <${Icon} name="warning" />
          <span
            >${trouble}${waiting > 0 && html`<br />This tab keeps ${plural(waiting, "edit")} until then.`}</span
          >
        </p>`
      }
      ${
        toast &&
        html` <p class="notice ${toast.isError ? "error" : ""}" role="status">
          <span>${toast.text}</span
          >${toast.canUndo && html`<button class="link" onClick=${undo}>Undo</button>`}
        </p>`
      }
    </div>
  `;
}
