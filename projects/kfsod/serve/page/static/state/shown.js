// What the page shows: the server's latest answer, with the edits that are on their way.

import { isSameObject } from "./geometry.js";
import { derived, state } from "./store.js";

const edits = derived(
  () => [state.outbox],
  (outbox) => outbox.map((entry) => entry.edit).filter(Boolean),
);

function withChanges(items, put = [], drop = []) {
  const gone = new Set([...drop, ...put.map((item) => item.id)]);
  return [...items.filter((item) => !gone.has(item.id)), ...put];
}

export const classes = derived(
  () => [state.labels?.classes, edits()],
  (saved = [], waiting) =>
    waiting
      .reduce((all, edit) => withChanges(all, edit.put_classes, edit.drop_classes), [...saved])
      .sort((first, second) => first.number - second.number),
);

const classesById = derived(
  () => [classes()],
  (all) => new Map(all.map((one) => [one.id, one])),
);

export const classOf = (box) => classesById().get(box.class_id);

/** The class that a drawn box gets. */
export const activeClass = () => classesById().get(state.classId) ?? classes()[0];

/** For each labelled photo: how many objects it has, and whether it is done. */
export const marks = derived(
  () => [state.labels?.marks, edits()],
  (saved, waiting) => {
    const all = { ...saved };
    for (const [id, { done }] of waiting.flatMap((edit) => Object.entries(edit.photos ?? {}))) {
      if (typeof done === "boolean") all[id] = [all[id]?.[0] ?? 0, done];
    }
    return all;
  },
);

export const isDone = (id) => Boolean(marks()[id]?.[1]);

/** Why the open photo cannot be shown. */
export const photoProblem = () => state.unreadable[state.photoId] ?? answered()?.problem;

const answered = () => (state.photo?.id === state.photoId ? state.photo : null);

/** The open photo, once the server has described it, and if it can be read. */
export const photo = () => (photoProblem() ? null : answered());

const photoEdits = derived(
  () => [state.photoId, edits()],
  (id, waiting) => waiting.map((edit) => edit.photos?.[id]).filter(Boolean),
);

export const boxes = derived(
  () => [photo()?.boxes, photoEdits(), classesById()],
  (saved, waiting) =>
    (saved ? waiting : [])
      .reduce((all, edit) => withChanges(all, edit.put, edit.drop), saved ?? [])
      .filter((box) => box.class_id === null || classOf(box)),
);

export const isObject = (box) => box.kind === "drawn" || box.kind === "accepted";
export const isSuggestion = (box) => box.kind === "suggested";

/** Those that reach the threshold, best first. A selected one outlasts a newer model's answer. */
export const suggestions = derived(
  () => [photo()?.suggestions, state.heldSuggestions, state.threshold, boxes(), photoEdits()],
  (found, held, threshold, confirmed, waiting) => {
    if (waiting.findLast((edit) => typeof edit.done === "boolean")?.done) return [];
    const taken = new Set(confirmed.map((box) => box.id));
    const fresh = (found ?? [])
      .filter((one) => one.score >= (threshold ?? one.threshold))
      .filter((one) => !held.some((other) => isSameObject(one.corners, other.corners)))
      .map((one) => ({ ...one, kind: "suggested" }));
    return [...held, ...fresh]
      .filter((one) => !taken.has(one.id) && classOf(one))
      .sort((first, second) => second.score - first.score);
  },
);

/** Everything that can be selected. */
export const items = derived(
  () => [suggestions(), boxes()],
  (suggested, confirmed) => [...suggested, ...confirmed],
);

export const selected = derived(
  () => [items(), state.selection],
  (all, selection) => {
    const ids = new Set(selection);
    return all.filter((item) => ids.has(item.id));
  },
);

/** Whether the open photo has not been searched yet, though it will be. */
export const awaitsSuggestions = () =>
  photo()?.suggestions === null &&
  !state.outage &&
  !state.work.problem &&
  classes().some((one) => one.examples > 0);
