// Which photos the gallery lists, and which come next.

import { isDone, marks } from "./shown.js";
import { derived, state } from "./store.js";

const PHOTOS_AHEAD = 2;

/** By name. */
export const ordered = derived(
  () => [state.names],
  (names) => [...names.keys()],
);

export const listed = derived(
  () => [ordered(), state.filter, marks(), state.photoId],
  (ids, filter, _, open) =>
    filter === "all" ? ids : ids.filter((id) => id === open || isDone(id) === (filter === "done")),
);

export const neighbour = (step) => listed()[listed().indexOf(state.photoId) + step];

/** The photos that are left to do, from the open one onwards and round to the start. */
export const toDo = derived(
  () => [ordered(), state.photoId, marks(), state.unreadable],
  (ids, open, _, unreadable) => {
    const place = ids.indexOf(open);
    const others = [...ids.slice(place + 1), ...ids.slice(0, place)];
    return others.filter((id) => !isDone(id) && !(id in unreadable));
  },
);

export const photosAhead = () =>
  [...new Set([...toDo().slice(0, PHOTOS_AHEAD), neighbour(1)])].filter(Boolean);
