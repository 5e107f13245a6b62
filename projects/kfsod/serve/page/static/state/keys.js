// The keyboard. This table both answers the keys and fills the help.

import * as act from "./actions.js";
import { step } from "./navigation.js";
import { redo, undo } from "./outbox.js";
import { classes, selected, suggestions } from "./shown.js";
import { state, update } from "./store.js";
import { fit, ZOOM_STEP, zoomBy } from "./viewport.js";

const THRESHOLD_STEP = 0.05;
const DIGITS = [..."123456789"];

function chooseClass(key) {
  const objectClass = classes()[DIGITS.indexOf(key)];
  if (objectClass) act.name(selected(), objectClass);
}

/** By heading. Only those that say so repeat while their key is held. */
export const SHORTCUTS = {
  Boxes: [
    {
      keys: ["↓", "↑"],
      does: "Select the next or previous suggestion",
      run: (key) => act.selectNext(key === "↓" ? 1 : -1),
      repeats: true,
    },
    { keys: ["A"], does: "Accept the selection", run: () => act.accept(selected()) },
    { keys: ["X", "Del"], does: "Reject or delete it", run: () => act.reject(selected()) },
    { keys: ["R"], does: "Rename it", run: act.startNaming },
    { keys: DIGITS, shown: ["1–9"], does: "Choose a class, for it too", run: chooseClass },
    { keys: ["Shift+A"], does: "Accept all suggestions", run: () => act.accept(suggestions()) },
    { keys: ["Shift+X"], does: "Reject all suggestions", run: () => act.reject(suggestions()) },
    { keys: ["Ctrl+A"], does: "Select all suggestions", run: act.selectAll },
    { keys: ["Esc"], does: "Select nothing", run: () => act.select([]) },
  ],
  Photos: [
    {
      keys: ["Enter"],
      does: "Accept all, mark as done, go on",
      run: () => act.finish({ accepts: true }),
    },
    {
      keys: ["Shift+Enter"],
      does: "The same, without accepting",
      run: () => act.finish({ accepts: false }),
    },
    { keys: ["D"], does: "Mark as done, or not", run: act.toggleDone },
    {
      keys: ["←", "→"],
      does: "Previous or next photo",
      run: (key) => step(key === "→" ? 1 : -1),
      repeats: true,
    },
  ],
  View: [
    {
      keys: ["+", "=", "-"],
      shown: ["+", "−"],
      does: "Zoom in or out",
      run: (key) => zoomBy(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP),
      repeats: true,
    },
    { keys: ["F"], does: "Fit the photo in", run: fit },
    {
      keys: ["H"],
      does: "Hide or show the boxes",
      run: () => update({ hidesBoxes: !state.hidesBoxes }),
    },
    {
      keys: ["[", "]"],
      does: "More or fewer suggestions",
      run: (key) => act.nudgeThreshold(key === "[" ? -THRESHOLD_STEP : THRESHOLD_STEP),
      repeats: true,
    },
  ],
  Anywhere: [
    { keys: ["Ctrl+Z"], does: "Undo", run: undo },
    { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], shown: ["Ctrl+Shift+Z"], does: "Redo", run: redo },
    { keys: ["N"], does: "Add a class", run: () => update({ addsClass: true }) },
    { keys: ["E"], does: "Export", run: () => update({ dialog: "export" }) },
    { keys: ["?"], does: "This help", run: () => update({ dialog: "help" }) },
  ],
};

const KEY_NAMES = {
  ArrowDown: "↓",
  ArrowUp: "↑",
  ArrowLeft: "←",
  ArrowRight: "→",
  Backspace: "Del",
  Delete: "Del",
  Escape: "Esc",
};

const SIGNS = { BracketLeft: "[", BracketRight: "]" };

/** A letter of another script, such as Cyrillic, stands for what a US keyboard has in its place. */
function latinKey({ key, code }) {
  const isOtherScript = /^[\p{L}\p{M}]$/u.test(key) && !/\p{Script=Latin}/u.test(key);
  return isOtherScript ? (SIGNS[code] ?? code.replace(/^Key/, "")) : key;
}

function keyName(event) {
  const key = KEY_NAMES[event.key] ?? latinKey(event).replace(/^.$/, (one) => one.toUpperCase());
  // Some keyboards need Shift or AltGr for a digit or a sign.
  if (/^[^A-Z←→↑↓]$/.test(key)) return event.metaKey || (event.ctrlKey && !event.altKey) ? "" : key;
  const held = { Ctrl: event.ctrlKey || event.metaKey, Alt: event.altKey, Shift: event.shiftKey };
  return [...Object.keys(held).filter((name) => held[name]), key].join("+");
}

function isForFocusedControl({ target, key }) {
  if (target.matches("input[type=range]")) return key.startsWith("Arrow");
  return target.matches("input") || (target.matches("button, a") && key === "Enter");
}

export function listenToKeys() {
  const shortcuts = Object.values(SHORTCUTS).flat();
  document.addEventListener("keydown", (event) => {
    if (state.dialog || !state.labels || isForFocusedControl(event)) return;
    const key = keyName(event);
    const shortcut = shortcuts.find((one) => one.keys.includes(key));
    if (!shortcut) return;
    event.preventDefault();
    if (shortcut.repeats || !event.repeat) shortcut.run(key);
  });
  // A control that was clicked gives the keys back to the page. One reached by Tab keeps them.
  document.addEventListener("click", ({ target, detail }) => {
    if (detail && !state.dialog) target.closest("button, input[type=range]")?.blur();
  });
}
