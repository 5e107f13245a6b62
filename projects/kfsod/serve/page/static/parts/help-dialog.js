// Every gesture and every key.

import { html } from "../preact.js";
import { SHORTCUTS } from "../state/keys.js";
import { state } from "../state/store.js";
import { Dialog } from "./controls.js";

const GESTURES = [
  { keys: ["Drag"], does: "Draw a box, or move a selected one" },
  { keys: ["Click"], does: "Select a box" },
  { keys: ["Shift+Click", "Shift+Drag"], does: "Select several" },
  { keys: ["Wheel"], does: "Zoom" },
  { keys: ["Right drag", "Space+Drag"], does: "Pan" },
];

const IS_APPLE = /Mac|iP/.test(navigator.platform);

function Row({ keys, shown = keys, does }) {
  const names = shown.map((key) => (IS_APPLE ? key.replace("Ctrl", "⌘") : key));
  return html`<li><span>${does}</span>${names.map((name) => html`<kbd>${name}</kbd>`)}</li>`;
}

export function HelpDialog() {
  const groups = Object.entries({ Pointer: GESTURES, ...SHORTCUTS });
  return html`
    <${Dialog} title="Help" class="help">
      <p>
        Draw a box, correct what is found, and finish the photo. The model learns from each step.
      </p>
      <div class="groups">
        ${groups.map(
          ([heading, rows]) =>
            html`<section>
              <h3>${heading}</h3>
              <ul>
                ${rows.map(Row)}
              </ul>
            </section>`,
        )}
      </div>
      <p class="note">Each edit is saved to <code>${state.folder.label_file}</code></p>
    <//>
  `;
}
