// Moving among the photos.

import { neighbour, ordered } from "./order.js";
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
