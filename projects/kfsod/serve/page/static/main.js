// Starts the page, and lays out its parts.

import { ExportDialog } from "./parts/export-dialog.js";
import { Gallery } from "./parts/gallery.js";
import { Header } from "./parts/header.js";
import { HelpDialog } from "./parts/help-dialog.js";
import { Notices } from "./parts/notices.js";
import { Panel } from "./parts/panel.js";
import { PhotoBar } from "./parts/photo-bar.js";
import { Stage } from "./parts/stage.js";
import { html, render } from "./preact.js";
import { request } from "./state/api.js";
import { listenToKeys } from "./state/keys.js";
import { openFirstPhoto } from "./state/navigation.js";
import { resumeSaving } from "./state/outbox.js";
import { keepInSync } from "./state/sync.js";
import { onUpdate, recall, state, update } from "./state/store.js";

function Page() {
  document.documentElement.dataset.theme = state.theme ?? "";
  if (!state.labels) return html`<${Notices} />`;
  return html`
    <${Header} />
    <${Gallery} />
    <main><${Stage} /><${PhotoBar} /></main>
    <${Panel} />
    <${Notices} />
    ${state.dialog === "export" && html`<${ExportDialog} />`}
    ${state.dialog === "help" && html`<${HelpDialog} />`}
  `;
}

onUpdate(() => render(html`<${Page} />`, document.getElementById("page")));
try {
  const folder = await request("api/folder");
  document.title = `${folder.name} · kfsod`;
  update({ folder, names: new Map(folder.photos) });
  update({ threshold: recall("threshold"), theme: recall("theme") });
  openFirstPhoto();
  resumeSaving();
  keepInSync();
  listenToKeys();
} catch (error) {
  update({ outage: error.message });
}
