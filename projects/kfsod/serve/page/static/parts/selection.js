// What floats beside the selected boxes: their commands, and the list that names them.

import { html, useLayoutEffect, useRef, useState } from "../preact.js";
import { accept, classNamed, name, reject, startNaming } from "../state/actions.js";
import { around, clamp } from "../state/geometry.js";
import { classes, classOf, isObject, isSuggestion, selected } from "../state/shown.js";
import { state, update } from "../state/store.js";
import { toStage } from "../state/viewport.js";
import { plural } from "../words.js";
import { Icon, Swatch, useFocus } from "./controls.js";

const GAP = 10;
const CAPTION_ROOM = 16;

/** Below `items`, or above them if there is no room, and always on the stage. */
function Floating({ items, children, ...rest }) {
  const element = useRef();
  useLayoutEffect(() => {
    const [x0, y0, , y1] = toStage(around(items.map((item) => item.corners)));
    const [{ offsetWidth, offsetHeight, style }, [width, height]] = [
      element.current,
      state.stageSize,
    ];
    const top =
      y1 + offsetHeight + 2 * GAP < height ? y1 + GAP : y0 - offsetHeight - GAP - CAPTION_ROOM;
    style.left = `${clamp(x0, GAP, width - offsetWidth - GAP)}px`;
    style.top = `${clamp(top, GAP, height - offsetHeight - GAP)}px`;
  });
  return html`<div ref=${element} ...${rest}>${children}</div>`;
}

/** A box that has just been drawn gets none, since it would lie in the way of the next. */
export function SelectionBar() {
  const items = selected();
  if (!items.length || state.selectedBy === "drawing") return null;
  const isOneClass = items.every((item) => item.class_id === items[0].class_id);
  const common = isOneClass ? classOf(items[0]) : undefined;
  return html`
    <${Floating}
      class="floating selection-bar"
      role="toolbar"
      aria-label="Selection"
      items=${items}
    >
      ${items.length > 1 && html`<span class="note">${plural(items.length, "box", "boxes")}</span>`}
      <button class="quiet" title="Rename (R)" onClick=${startNaming}>
        <${Swatch} of=${common} /><span class="name">${common?.name ?? "Rename"}</span
        ><${Icon} name="down" />
      </button>
      ${
        items.some((item) => !isObject(item) && classOf(item)) &&
        html`<button class="quiet good" onClick=${() => accept(items)}>
          <${Icon} name="check" />Accept<kbd>A</kbd>
        </button>`
      }
      <button class="quiet bad" onClick=${() => reject(items)}>
        <${Icon} name="cross" />${items.some(isSuggestion) ? "Reject" : "Delete"}<kbd>X</kbd>
      </button>
    <//>
  `;
}

/** The class of that very name, or else a new one, and then those whose names hold `text`. */
function choicesFor(text) {
  const alike = classes().filter((one) => one.name.toLowerCase().includes(text.toLowerCase()));
  if (!text) return alike;
  const inOtherCase = alike.filter((one) => one.name.toLowerCase() === text.toLowerCase());
  const exact = classNamed(text);
  return [...new Set([...(alike.includes(exact) ? [exact] : inOtherCase), exact, ...alike])];
}

export function ClassPicker() {
  const [items, input] = [state.naming, useFocus()];
  const [text, setText] = useState("");
  const [place, setPlace] = useState(0);
  const choices = choicesFor(text.trim());

  function onKeyDown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) setPlace(clamp(place + step, 0, Math.max(0, choices.length - 1)));
    if (event.key === "Escape") update({ naming: null });
    if (event.key === "Enter") {
      const chosen = choicesFor(event.target.value.trim())[place];
      if (chosen) name(items, chosen);
    }
  }

  function onInput(event) {
    setText(event.target.value);
    setPlace(0);
  }

  return html`
    <${Floating} class="floating picker" items=${items}>
      <input
        ref=${input}
        aria-label="Class name"
        placeholder=${classes().length ? "Choose, or type a new name" : "What is this? Type a name"}
        onInput=${onInput}
        onKeyDown=${onKeyDown}
      />
      <div class="choices">
        ${choices.map(
          (one, index) =>
            html` <button
              class="quiet"
              aria-current=${index === place}
              onClick=${() => name(items, one)}
            >
              <${Swatch} of=${one} /><span class="name">${one.name}</span>
              ${!classes().includes(one) && html`<span class="note">new class</span>`}
            </button>`,
        )}
      </div>
    <//>
  `;
}
