// Saving edits, in order, and undoing them. An edit shows at once, and waits here until it is saved.

import { apiUrl, request } from "./api.js";
import { openPhoto } from "./navigation.js";
import { recall, remember, state, tell, update } from "./store.js";
import { refresh } from "./sync.js";

const RETRY_MS = 1000;

let isSending = false;

export const unsaved = () => state.outbox.filter((entry) => !entry.savedAs);

/** Make an edit, as edits.py describes it. */
export const submit = (edit) => enqueue({ edit, photo: state.photoId });

// Which edit these stand for is known only once those before them are saved.
export const undo = () => enqueue({ from: "undo" });
export const redo = () => enqueue({ from: "redo" });

/** Send what a reload has cut off, and warn before the tab is closed on unsaved edits. */
export function resumeSaving() {
  (recall("outbox", "sessionStorage") ?? []).forEach(enqueue);
  window.addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());
}

function enqueue(entry) {
  setOutbox([...state.outbox, entry]);
  update({ toast: null });
  if (!isSending) sendAll();
}

function setOutbox(outbox) {
  update({ outbox });
  const edits = unsaved().filter((entry) => entry.edit);
  remember("outbox", edits, "sessionStorage");
}

function replace(entry, ...others) {
  setOutbox(state.outbox.flatMap((one) => (one === entry ? others : [one])));
}

async function sendAll() {
  isSending = true;
  for (let entry; (entry = unsaved()[0]);) {
    if (entry.edit) await send(entry);
    else takeFromHistory(entry);
  }
  isSending = false;
}

function takeFromHistory(entry) {
  const step = state[entry.from].at(-1);
  if (!step) return replace(entry);
  update({ [entry.from]: state[entry.from].slice(0, -1), selection: [], heldSuggestions: [] });
  replace(entry, { ...entry, ...step });
  if (step.photo in step.edit.photos) openPhoto(step.photo);
}

async function send(entry) {
  try {
    const answer = await request(apiUrl("edits"), entry.edit);
    const history = entry.from === "undo" ? "redo" : "undo";
    update({ [history]: [...state[history], { edit: answer.undo, photo: entry.photo }] });
    update({ saveProblem: null, redo: entry.from ? state.redo : [] });
    replace(entry, { ...entry, savedAs: answer.revision });
    refresh();
  } catch (error) {
    update({ saveProblem: error.isRefusal ? null : error.message });
    if (error.isRefusal) {
      replace(entry);
      tell(error.message, { isError: true });
    } else {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}
