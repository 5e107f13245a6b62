// Small parts that are used throughout.

import { html, useEffect, useLayoutEffect, useRef } from "../preact.js";
import { update } from "../state/store.js";
import { colour } from "../words.js";

const ICONS = {
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  left: "M14.5 6l-6 6 6 6",
  right: "M9.5 6l6 6-6 6",
  down: "M7 10l5 5 5-5",
  undo: "M8 5L4 9l4 4M4 9h10a5 5 0 010 10h-3",
  redo: "M16 5l4 4-4 4M20 9H10a5 5 0 000 10h3",
  pencil: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  bin: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  help: "M12 3a9 9 0 100 18 9 9 0 000-18M9.5 9.5a2.5 2.5 0 114 2c-1 .7-1.5 1.2-1.5 2.2M12 17v.01",
  theme: "M12 4a8 8 0 100 16 8 8 0 000-16v16M12 8h6M12 12h8M12 16h6",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.01",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  eye: "M2.5 12S6 6 12 6s9.5 6 9.5 6-3.5 6-9.5 6-9.5-6-9.5-6M12 9.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

/** `label` says what it does, and `keys` how else to do that. */
export function IconButton({ icon, label, keys, ...rest }) {
  const title = keys ? `${label} (${keys})` : label;
  return html`<button class="quiet square" aria-label=${label} title=${title} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;
}

export const Swatch = ({ of }) => html`<span class="swatch" style=${{ background: colour(of) }} />`;

export const Spinner = () => html`<span class="spinner" aria-hidden="true" />`;

/** A ref for an input that takes the keys as soon as it appears. */
export function useFocus() {
  const input = useRef();
  useLayoutEffect(() => {
    input.current.focus({ preventScroll: true });
    input.current.select();
  }, []);
  return input;
}

/** A ref for an element whose [width, height] `onSize` should hear of. */
export function useSize(onSize) {
  const element = useRef();
  useEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) =>
      onSize([contentRect.width, contentRect.height]),
    );
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return element;
}

export function Dialog({ title, children, ...rest }) {
  const dialog = useRef();
  const close = () => update({ dialog: null });
  useLayoutEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog
      ref=${dialog}
      aria-label=${title}
      onCancel=${close}
      onClose=${close}
      onMouseDown=${(event) => event.target === dialog.current && close()}
      ...${rest}
    >
      <div class="sheet" tabindex="-1" autofocus>
        <header>
          <h2>${title}</h2>
          <${IconButton} icon="cross" label="Close" keys="Esc" onClick=${close} />
        </header>
        ${children}
      </div>
    </dialog>
  `;
}
