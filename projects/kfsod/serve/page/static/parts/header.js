// The top bar: the folder, what is running, and the commands that concern no single photo.

import { html } from "../preact.js";
import { redo, undo, unsaved } from "../state/outbox.js";
import { remember, state, update } from "../state/store.js";
import { describe } from "../words.js";
import { Icon, IconButton, Spinner } from "./controls.js";

function switchTheme() {
  const isDark = state.theme
    ? state.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  update({ theme: isDark ? "light" : "dark" });
  remember("theme", state.theme);
}

function Status() {
  const { activity, background, job } = state.work;
  const running = job?.state === "running" ? background : (activity ?? background);
  if (state.outage) return html`<div class="status">Not connected</div>`;
  if (running) return html`<div class="status"><${Spinner} />${describe(running)}</div>`;
  return html`<div class="status"><span class="dot" />Ready</div>`;
}

function Saved() {
  if (!unsaved().length) {
    return html`<span class="saved" title=${state.folder.label_file}
      ><${Icon} name="check" />Saved</span
    >`;
  }
  return html`<span class="saved">${state.saveProblem ? "Not saved yet" : "Saving…"}</span>`;
}

export function Header() {
  return html`
    <header class="top">
      <div class="title">
        <img src="icon.svg" alt="kfsod" />
        <h1>${state.folder.name}</h1>
        <${Saved} />
      </div>
      <${Status} />
      <div class="commands">
        <${IconButton}
          icon="undo"
          label="Undo"
          keys="Ctrl+Z"
          disabled=${!state.undo.length}
          onClick=${undo}
        />
        <${IconButton}
          icon="redo"
          label="Redo"
          keys="Ctrl+Shift+Z"
          disabled=${!state.redo.length}
          onClick=${redo}
        />
        <${IconButton} icon="theme" label="Light or dark" onClick=${switchTheme} />
        <${IconButton}
          icon="help"
          label="Help"
          keys="?"
          onClick=${() => update({ dialog: "help" })}
        />
        <button onClick=${() => update({ dialog: "export" })}>
          <${Icon} name="download" />Export
        </button>
      </div>
    </header>
  `;
}
