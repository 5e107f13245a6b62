// Asking the server what is new: often while suggestions are on their way, and seldom otherwise.

import { apiUrl, request, TAB } from "./api.js";
import { photosAhead } from "./order.js";
import { state, update } from "./store.js";

const WAITING_MS = 80;
const RESTING_MS = 700;

let timer;
let asked = 0;

export function keepInSync() {
  document.addEventListener("visibilitychange", refresh);
  refresh();
}

/** Ask now. The answers to earlier questions are dropped, since they may be older. */
export async function refresh() {
  clearTimeout(timer);
  const number = ++asked;
  const answer = await ask().catch((error) => ({ outage: error.message }));
  if (number !== asked) return;
  take(answer);
  const isWaiting = !state.outage && !state.work.is_up_to_date;
  if (!document.hidden) timer = setTimeout(refresh, isWaiting ? WAITING_MS : RESTING_MS);
}

function ask() {
  return request(apiUrl("state"), {
    tab: TAB,
    photo: state.photoId,
    ahead: photosAhead(),
    threshold: state.threshold,
    // A server that has been started again may give the same stamp to other content.
    known_revision: state.outage ? null : state.labels?.revision,
    known_stamp: state.outage ? null : state.photo?.stamp,
  });
}

function take(answer) {
  update({ outage: null, ...answer });
  const isShown = (entry) => entry.savedAs <= state.labels?.revision;
  if (state.outbox.some(isShown)) update({ outbox: state.outbox.filter((one) => !isShown(one)) });
}
