// The open photo, with all that is drawn over it.

import { html } from "../preact.js";
import { activeClass, classes, items, photo, photoProblem, selected } from "../state/shown.js";
import { state, update } from "../state/store.js";
import { toStage } from "../state/viewport.js";
import { colour } from "../words.js";
import { Boxes, Captions, LitBoxes, Rectangle } from "./boxes.js";
import { Icon, useSize } from "./controls.js";
import { useGestures } from "./gestures.js";
import { Picture } from "./picture.js";
import { ClassPicker, SelectionBar } from "./selection.js";

function Unreadable() {
  return html`
    <div class="empty" role="alert">
      <${Icon} name="warning" />
      <h2>This photo cannot be read</h2>
      <p>${photoProblem()}</p>
    </div>
  `;
}

function Canvas({ gestures: { handlers, drag, hovered, cursor } }) {
  const visible = state.hidesBoxes ? [] : items();
  const resting = drag?.changed
    ? visible.filter((item) => !state.selection.includes(item.id))
    : visible;
  const underPointer = visible.filter(
    (item) => item.id === hovered && !state.selection.includes(hovered),
  );
  const lit = drag?.changed ?? state.naming ?? [...selected(), ...(drag ? [] : underPointer)];
  const frameColour = drag?.isDrawing && activeClass() ? colour(activeClass()) : "white";
  return html`
    <svg
      class="canvas"
      role="img"
      aria-label="The photo and its boxes"
      style=${{ cursor }}
      ...${handlers}
    >
      <${Picture} key=${photo().id} photo=${photo()} />
      <${Boxes} items=${resting} />
      <${LitBoxes} items=${lit} />
      ${drag?.frame && html`<${Rectangle} class="frame" corners=${toStage(drag.frame)} style=${{ color: frameColour }} />`}
    </svg>
    <${Captions} items=${resting} lit=${lit} />
    ${!drag && (state.naming ? html`<${ClassPicker} />` : html`<${SelectionBar} />`)}
    ${
      !drag &&
      !state.naming &&
      !classes().some((one) => one.examples) &&
      !items().length &&
      html`<p class="hint">Drag a box around one object. The others like it will be found.</p>`
    }
  `;
}

export function Stage() {
  const stage = useSize((stageSize) => update({ stageSize }));
  const gestures = useGestures();
  return html`
    <div class="stage" ref=${stage}>
      ${photoProblem() ? html`<${Unreadable} />` : photo() && html`<${Canvas} gestures=${gestures} />`}
    </div>
  `;
}
