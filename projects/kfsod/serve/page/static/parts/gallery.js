// The photos, in two columns. Only the rows in sight exist, so any number of photos is quick.

import { html, useEffect, useLayoutEffect, useState } from "../preact.js";
import { loadPicture, thumbnailUrl } from "../state/api.js";
import { openPhoto } from "../state/navigation.js";
import { listed } from "../state/order.js";
import { marks } from "../state/shown.js";
import { derived, state, update } from "../state/store.js";
import { number } from "../words.js";
import { Icon, useSize } from "./controls.js";

const COLUMNS = 2;
const ROW_HEIGHT = 78;
const SPARE_ROWS = 2;
const FILTERS = { all: "All", todo: "To do", done: "Done" };

const loaded = new Set();
let loading = Promise.resolve();

/** Thumbnails load one by one: a browser has few connections, and edits must not wait for one. */
function useThumbnail(id) {
  const [, redraw] = useState();
  useEffect(() => {
    let isInSight = true;
    loading = loading.then(async () => {
      if (!isInSight || loaded.has(id) || !(await loadPicture(id, thumbnailUrl(id)))) return;
      loaded.add(id);
      redraw({});
    });
    return () => (isInSight = false);
  }, [id, state.outage]);
  return loaded.has(id) && thumbnailUrl(id);
}

function Thumbnail({ id }) {
  const [url, name] = [useThumbnail(id), state.names.get(id)];
  const [objects, isDone] = marks()[id] ?? [0, false];
  return html`
    <button
      class="thumbnail"
      title=${name}
      aria-label=${name}
      aria-current=${id === state.photoId}
      onClick=${() => openPhoto(id)}
    >
      ${
        id in state.unreadable
          ? html`<span class="unreadable"><${Icon} name="warning" />Unreadable</span>`
          : url && html`<img src=${url} alt="" draggable=${false} />`
      }
      ${(isDone || objects > 0) && html`<span class="badge ${isDone ? "done" : ""}">${isDone && html`<${Icon} name="check" />`}${number(objects)}</span>`}
    </button>
  `;
}

function Thumbnails() {
  const [[, height], setSize] = useState([0, 0]);
  const [scrolled, setScrolled] = useState(0);
  const [list, ids] = [useSize(setSize), listed()];
  const openRow = Math.floor(ids.indexOf(state.photoId) / COLUMNS);
  useLayoutEffect(() => {
    const [top, { scrollTop }] = [openRow * ROW_HEIGHT, list.current];
    list.current.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_HEIGHT - height));
  }, [state.photoId, openRow, height]);

  const firstRow = Math.max(0, Math.floor(scrolled / ROW_HEIGHT) - SPARE_ROWS);
  const rows = Math.ceil(height / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const style = {
    height: `${Math.ceil(ids.length / COLUMNS) * ROW_HEIGHT}px`,
    paddingTop: `${firstRow * ROW_HEIGHT}px`,
    gridAutoRows: `${ROW_HEIGHT}px`,
  };
  return html`
    <div class="scroller" ref=${list} onScroll=${(event) => setScrolled(event.target.scrollTop)}>
      <div class="thumbnails" style=${style}>
        ${ids.slice(firstRow * COLUMNS, (firstRow + rows) * COLUMNS).map((id) => html`<${Thumbnail} key=${id} id=${id} />`)}
      </div>
    </div>
  `;
}

export const doneCount = derived(
  () => [marks()],
  (all) => Object.values(all).filter(([, isDone]) => isDone).length,
);

export function Gallery() {
  return html`
    <nav class="gallery" aria-label="Photos">
      <div class="heading">
        <h2>Photos</h2>
        <span class="note">${number(doneCount())} of ${number(state.names.size)} done</span>
      </div>
      <progress aria-label="Photos done" value=${doneCount()} max=${state.names.size} />
      <div class="segments">
        ${Object.entries(FILTERS).map(([filter, label]) => html`<button aria-pressed=${state.filter === filter} onClick=${() => update({ filter })}>${label}</button>`)}
      </div>
      <${Thumbnails} />
    </nav>
  `;
}
