// The classes, each with its count in the open photo. The chosen one is what a drawn box gets.

import { html, useRef, useState } from "../preact.js";
import { addClass, removeClass, renameClass, select } from "../state/actions.js";
import { activeClass, boxes, classes, isObject, suggestions } from "../state/shown.js";
import { state, update } from "../state/store.js";
import { number, plural } from "../words.js";
import { IconButton, Swatch, useFocus } from "./controls.js";

const CLASSES_WITH_KEYS = 9;

/** Enter or a click elsewhere gives `onName` the text, and Escape does not. Both end in `onEnd`. */
function NameInput({ initial = "", onName, onEnd }) {
  const [input, hasEnded] = [useFocus(), useRef(false)];
  function end(text) {
    if (hasEnded.current) return;
    hasEnded.current = true;
    if (text) onName(text);
    onEnd();
  }
  function onKeyDown({ key, target, isComposing }) {
    if (key === "Enter" && !isComposing) end(target.value.trim());
    if (key === "Escape") end("");
  }
  return html`<li>
    <input
      ref=${input}
      aria-label="Class name"
      placeholder="Name"
      defaultValue=${initial}
      onKeyDown=${onKeyDown}
      onBlur=${({ target }) => end(target.value.trim())}
    />
  </li>`;
}

function ClassRow({ objectClass, place }) {
  const [isRenaming, setRenaming] = useState(false);
  const { id, name, examples = 0 } = objectClass;
  if (isRenaming) {
    return html`<${NameInput}
      initial=${name}
      onName=${(text) => renameClass(objectClass, text)}
      onEnd=${() => setRenaming(false)}
    />`;
  }
  const confirmed = boxes().filter((box) => isObject(box) && box.class_id === id).length;
  const suggested = suggestions().filter((one) => one.class_id === id).length;
  function choose() {
    select([]);
    update({ classId: id });
  }
  return html`
    <li class="class-row" aria-current=${id === activeClass().id}>
      <button
        class="quiet"
        title="${name}: ${plural(examples, "example")} in all"
        onClick=${choose}
        onDblClick=${() => setRenaming(true)}
      >
        <kbd>${place < CLASSES_WITH_KEYS ? place + 1 : ""}</kbd><${Swatch} of=${objectClass} /><span
          class="name"
          >${name}</span
        >
      </button>
      <span class="tools">
        <${IconButton} icon="pencil" label="Rename ${name}" onClick=${() => setRenaming(true)} />
        <${IconButton}
          icon="bin"
          label="Remove ${name}"
          onClick=${() => removeClass(objectClass)}
        />
      </span>
      <span class="counts" title="In this photo: ${confirmed} confirmed, ${suggested} suggested">
        ${suggested > 0 && html`<span class="suggested">+${number(suggested)}</span>`}
        <span class=${confirmed ? "" : "note"}>${number(confirmed)}</span>
      </span>
    </li>
  `;
}

export function ClassList() {
  return html`
    <section class="classes">
      <div class="heading">
        <h2>Classes</h2>
        <${IconButton}
          icon="plus"
          label="Add a class"
          keys="N"
          onClick=${() => update({ addsClass: true })}
        />
      </div>
      <ul>
        ${classes().map((one, place) => html`<${ClassRow} key=${one.id} objectClass=${one} place=${place} />`)}
        ${state.addsClass && html`<${NameInput} onName=${addClass} onEnd=${() => update({ addsClass: false })} />`}
      </ul>
      ${!classes().length && !state.addsClass && html`<p class="note">None yet. Your first box makes one.</p>`}
    </section>
  `;
}
