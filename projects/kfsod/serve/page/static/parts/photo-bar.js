// Below the photo: which one it is, the zoom, and the way on to the next.

import { html } from "../preact.js";
import { canFinish, finish, toggleDone } from "../state/actions.js";
import { step } from "../state/navigation.js";
import { listed, neighbour } from "../state/order.js";
import { isDone, photo, suggestions } from "../state/shown.js";
import { state, update } from "../state/store.js";
import { fit, view, ZOOM_STEP, zoomBy } from "../state/viewport.js";
import { number, percent } from "../words.js";
import { Icon, IconButton } from "./controls.js";

function Finish() {
  const [count, disabled] = [suggestions().length, !canFinish()];
  if (isDone(state.photoId) && !count) {
    return html`<button
      class="is-done"
      title="Mark as not done (D)"
      disabled=${disabled}
      onClick=${toggleDone}
    >
      <${Icon} name="check" />Done · reopen
    </button>`;
  }
  return html`
    <button
      class="primary"
      title="Every object in this photo has a box. Go on to the next"
      disabled=${disabled}
      onClick=${() => finish({ accepts: true })}
    >
      ${count ? `Accept ${number(count)} and finish` : "Finish photo"}<kbd>Enter</kbd>
    </button>
  `;
}

export function PhotoBar() {
  const [name, place] = [state.names.get(state.photoId), listed().indexOf(state.photoId) + 1];
  return html`
    <div class="photo-bar">
      <${IconButton}
        icon="left"
        label="Previous photo"
        keys="←"
        disabled=${!neighbour(-1)}
        onClick=${() => step(-1)}
      />
      <${IconButton}
        icon="right"
        label="Next photo"
        keys="→"
        disabled=${!neighbour(1)}
        onClick=${() => step(1)}
      />
      <div class="photo-name" title=${name}>
        <strong>${name}</strong
        ><span class="note">${number(place)} of ${number(listed().length)}</span>
      </div>
      <${IconButton}
        icon="eye"
        label="Hide the boxes"
        keys="H"
        aria-pressed=${state.hidesBoxes}
        onClick=${() => update({ hidesBoxes: !state.hidesBoxes })}
      />
      <div class="zoom">
        <${IconButton}
          icon="minus"
          label="Zoom out"
          keys="−"
          onClick=${() => zoomBy(1 / ZOOM_STEP)}
        />
        <button class="quiet" title="Fit the photo in (F)" onClick=${fit}>
          ${photo() ? percent(100 * view().zoom) : "–"}
        </button>
        <${IconButton} icon="plus" label="Zoom in" keys="+" onClick=${() => zoomBy(ZOOM_STEP)} />
      </div>
      <${Finish} />
    </div>
  `;
}
