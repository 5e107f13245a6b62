// The right side: the open photo's suggestions, the classes, and how good the model is.

import { html } from "../preact.js";
import { accept, reject, setThreshold, sliderValue } from "../state/actions.js";
import * as shown from "../state/shown.js";
import { state } from "../state/store.js";
import { number, percent, plural } from "../words.js";
import { ClassList } from "./class-list.js";
import { Icon, Spinner } from "./controls.js";

/** One sentence on what to do now. */
function advice() {
  const photo = shown.photo();
  if (!photo) return "";
  if (photo.remark) return `This photo ${photo.remark.replace(/^searched/, "was searched")}.`;
  if (photo.done_for && shown.classes().some((one) => !photo.done_for.includes(one.id))) {
    return "Classes were added after this photo was done. Check it for them.";
  }
  if (shown.isDone(state.photoId)) return "This photo is done.";
  if (shown.suggestions().length) return "Click a dashed box to correct it. Draw what is missing.";
  if (shown.awaitsSuggestions()) return "Searching…";
  return state.work.model
    ? "Draw what is missing, or lower the threshold."
    : "Draw a box to get suggestions.";
}

function Threshold() {
  const isLearnt = state.threshold === null;
  const value = isLearnt ? "as learnt" : percent(100 * state.threshold);
  return html`
    <div class="heading threshold">
      <label for="threshold">Threshold <span class="note">${value}</span></label>
      ${!isLearnt && html`<button class="link" onClick=${() => setThreshold(null)}>Reset</button>`}
    </div>
    <input
      id="threshold"
      type="range"
      min=${state.folder.lowest_score}
      max="1"
      step="0.01"
      value=${sliderValue()}
      onInput=${({ target }) => setThreshold(target.valueAsNumber)}
    />
    <div class="heading note ends"><span>More boxes</span><span>Surer boxes</span></div>
  `;
}

function Suggestions() {
  const [all, confirmed] = [shown.suggestions(), shown.boxes().filter(shown.isObject).length];
  const isUpdating =
    !state.outage && !state.work.is_up_to_date && shown.classes().some((one) => one.examples);
  return html`
    <section class="this-photo" aria-busy=${isUpdating}>
      <div class="heading">
        <h2>This photo</h2>
        ${isUpdating && html`<${Spinner} />`}
      </div>
      <div class="figures" aria-live="polite">
        <p>
          <strong>${number(confirmed)}</strong><span><i class="key" />confirmed</span>
        </p>
        <p>
          <strong>${number(all.length)}</strong><span><i class="key dashed" />suggested</span>
        </p>
      </div>
      <p class="note advice">${advice()}</p>
      <div class="pair">
        <button title="Shift+A" disabled=${!all.length} onClick=${() => accept(all)}>
          <${Icon} name="check" />Accept all
        </button>
        <button title="Shift+X" disabled=${!all.length} onClick=${() => reject(all)}>
          <${Icon} name="cross" />Reject all
        </button>
      </div>
      <${Threshold} />
    </section>
  `;
}

function Quality({ photos, objects, recall, precision }) {
  return html`
    <div class="figures quality">
      <p><strong>${percent(recall)}</strong><span>of objects found</span></p>
      <p>
        <strong>${precision === null ? "–" : percent(precision)}</strong><span>of boxes right</span>
      </p>
    </div>
    <p class="note">
      On ${plural(objects, "object")} in ${plural(photos, "done photo")} that it did not learn from.
    </p>
  `;
}

function Model() {
  const { model, quality, problem } = state.work;
  const labels = { quick: "Quick", tuned: "Tuned" };
  return html`
    <section class="model">
      <div class="heading">
        <h2>Model</h2>
        ${model && html`<span class="tag ${model}">${labels[model]}</span>`}
      </div>
      ${problem && html`<p class="problem" role="alert">${problem}</p>`}
      ${quality ? html`<${Quality} ...${quality} />` : html`<p class="note">Finish a few photos, and it will say how good it is.</p>`}
    </section>
  `;
}

export const Panel = () =>
  html`<aside class="panel"><${Suggestions} /><${ClassList} /><${Model} /></aside>`;
