// All that the page knows. Any change goes through `update`, which draws the page again.

export const state = {
  // From the server: see views.py.
  folder: null,
  names: new Map(),
  labels: null,
  photo: null,
  work: {},

  // Edits that the server's answers do not show yet, and the steps that undo and redo earlier ones.
  outbox: [],
  undo: [],
  redo: [],

  // The gallery, and the open photo.
  photoId: null,
  filter: "all",
  unreadable: {},

  // The stage. A `view` of null fits the photo in.
  stageSize: [0, 0],
  view: null,
  hidesBoxes: false,
  selection: [],
  selectedBy: null,
  heldSuggestions: [],
  naming: null,

  // A `threshold` of null stands for those that the model has learnt.
  classId: null,
  threshold: null,
  addsClass: false,
  theme: null,
  dialog: null,
  toast: null,
  outage: null,
  saveProblem: null,
};

let draw = () => {};
let isDrawingDue = false;

export function onUpdate(listener) {
  draw = listener;
}

export function update(changes) {
  Object.assign(state, changes);
  if (isDrawingDue) return;
  isDrawingDue = true;
  queueMicrotask(() => {
    isDrawingDue = false;
    draw();
  });
}

/** A function that computes `result` again only when one of its `inputs` has changed. */
export function derived(inputs, result) {
  let latest = null;
  let value;
  return () => {
    const present = inputs();
    if (!latest?.every((input, index) => input === present[index])) value = result(...present);
    latest = present;
    return value;
  };
}

/** Keep a value in the browser, for this folder. It may have no room, or forbid that. */
export function remember(name, value, storage = "localStorage") {
  try {
    window[storage].setItem(`${state.folder.key} ${name}`, JSON.stringify(value));
  } catch {}
}

export function recall(name, storage = "localStorage") {
  try {
    return JSON.parse(window[storage].getItem(`${state.folder.key} ${name}`));
  } catch {
    return null;
  }
}

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function tell(text, { isError = false, canUndo = false } = {}) {
  update({ toast: { text, isError, canUndo } });
}
