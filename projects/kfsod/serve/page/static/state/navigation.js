// Moving among the photos.

import { apiUrl, request } from "./api.js";
import { neighbour, ordered, photosAhead } from "./order.js";
import { isDone } from "./shown.js";
import { recall, remember, state, update } from "./store.js";
import { refresh } from "./sync.js";

export function openFirstPhoto() {
  const wanted = [recall("photo", "sessionStorage"), recall("photo"), ordered()[0]];
  update({ photoId: wanted.find((id) => state.names.has(id)) });
}

export function openPhoto(id) {
  if (!id || id === state.photoId) return;
  update({ photoId: id, view: null, selection: [], heldSuggestions: [], naming: null });
  remember("photo", id);
  remember("photo", id, "sessionStorage");
  refresh();
}

export const step = (by) => openPhoto(neighbour(by));

/** Order the gallery by worth, or else by name. */
export async function rank(isWanted) {
  update({ ranking: isWanted ? [] : null });
  if (isWanted) await rankAgain([]);
}

/** The photos that have been made ready `ahead` keep their places, so that they open at once. */
export async function rankAgain(ahead = photosAhead()) {
  if (!state.ranking) return;
  const ranked = await request(apiUrl("ranking")).catch(() => state.ranking);
  const [done, open] = [ordered().filter(isDone), state.photoId];
  const first = [...done.filter((id) => id !== open), open, ...ahead];
  if (state.ranking) update({ ranking: [...new Set([...first, ...ranked])] });
}
