// What the user can do to boxes, photos and classes. Each action is one edit, and one undo.

import { plural } from "../words.js";
import { openPhoto } from "./navigation.js";
import { toDo } from "./order.js";
import { submit } from "./outbox.js";
import * as shown from "./shown.js";
import { newId, remember, state, tell, update } from "./store.js";
import { refresh } from "./sync.js";
import { bringIntoView } from "./viewport.js";

const { isObject, isSuggestion } = shown;

/** `by` is "pointer", "keys" or "drawing". */
export function select(items, by = "pointer") {
  const selection = items.map((item) => item.id);
  update({ selection, selectedBy: by, heldSuggestions: items.filter(isSuggestion), naming: null });
}

/** Step through the suggestions or, if there are none, through the boxes. */
export function selectNext(by) {
  const all = shown.suggestions().length ? shown.suggestions() : shown.boxes();
  const place = all.findIndex((item) => state.selection.includes(item.id));
  const next = all.at(place < 0 ? Math.min(by, 0) : (place + by) % all.length);
  if (!next) return;
  select([next], "keys");
  bringIntoView(next.corners);
}

export const selectAll = () =>
  select(shown.suggestions().length ? shown.suggestions() : shown.boxes().filter(isObject));

function asBox({ id, corners, class_id, kind }, changes) {
  return { id, corners, class_id, kind: kind === "suggested" ? "accepted" : kind, ...changes };
}

function editPhoto(change, classEdit = {}) {
  submit({ ...classEdit, photos: { [state.photoId]: change } });
}

/** Who answers suggestions by keys is taken to the next one. */
function answer(change) {
  const goesOn = state.selectedBy === "keys" && shown.selected().some(isSuggestion);
  const place = shown.suggestions().indexOf(shown.selected()[0]);
  if (change.put.length || change.drop?.length) editPhoto(change);
  const next = shown.suggestions()[place] ?? shown.suggestions()[0];
  select(goesOn && next ? [next] : [], "keys");
  if (goesOn && next) bringIntoView(next.corners);
}

export function accept(items) {
  const open = items.filter((item) => !isObject(item) && shown.classOf(item));
  answer({ put: open.map((item) => asBox(item, { kind: "accepted" })) });
}

/** A suggestion becomes a negative example. Any other box is deleted. */
export function reject(items) {
  answer({
    put: items.filter(isSuggestion).map((item) => asBox(item, { kind: "rejected" })),
    drop: items.filter((item) => !isSuggestion(item)).map((item) => item.id),
  });
}

/** Give `items` the corners that they hold now. That accepts the suggestions among them. */
export function reshape(items) {
  editPhoto({ put: items.map((item) => asBox(item)) });
}

/** The first box has no class to take, so the user is asked for a name. */
export function draw(corners) {
  const box = { id: newId(), corners, class_id: null, kind: "drawn" };
  select([box], "drawing");
  if (shown.activeClass()) name([box], shown.activeClass());
  else update({ naming: [box] });
}

export function startNaming() {
  if (shown.selected().length) update({ naming: shown.selected() });
}

/** Give `items` a class, which may be one that `classNamed` has only just made up. */
export function name(items, objectClass) {
  const put = items.map((item) => asBox(item, { class_id: objectClass.id, kind: "drawn" }));
  const isNew = !shown.classes().includes(objectClass);
  if (put.length) editPhoto({ put }, { put_classes: isNew ? [objectClass] : [] });
  update({ classId: objectClass.id, naming: null });
}

export function classNamed(text) {
  const number = (shown.classes().at(-1)?.number ?? -1) + 1;
  return shown.classes().find((one) => one.name === text) ?? { id: newId(), name: text, number };
}

export function addClass(text) {
  const objectClass = classNamed(text);
  if (!shown.classes().includes(objectClass)) submit({ put_classes: [objectClass] });
  update({ classId: objectClass.id });
}

export function renameClass(objectClass, text) {
  if (text !== objectClass.name) submit({ put_classes: [{ ...objectClass, name: text }] });
}

export function removeClass({ id, name, examples = 0 }) {
  submit({ drop_classes: [id] });
  tell(`Removed “${name}” and its ${plural(examples, "box", "boxes")}`, { canUndo: true });
}

/** A photo cannot be called done before the user has seen what the model finds in it. */
export const canFinish = () => Boolean(shown.photo()) && !shown.awaitsSuggestions();

/** Mark the photo as done, with or without its suggestions, and open the next one to do. */
export function finish({ accepts }) {
  if (!canFinish()) return;
  const next = toDo()[0];
  editPhoto({ put: accepts ? shown.suggestions().map((one) => asBox(one)) : [], done: true });
  select([]);
  if (next) openPhoto(next);
  else tell("Every photo is done. Export has your labels and the model.");
}

export function toggleDone() {
  if (canFinish()) editPhoto({ done: !shown.isDone(state.photoId) });
}

export function setThreshold(threshold) {
  select([]);
  update({ threshold });
  remember("threshold", threshold);
  refresh();
}

/** Where the slider stands: at the user's threshold, or else at a learnt one. */
export function sliderValue() {
  const own = shown.photo()?.suggestions?.find((one) => one.class_id === shown.activeClass()?.id);
  return state.threshold ?? own?.threshold ?? 0.5;
}

export function nudgeThreshold(by) {
  const moved = Math.round(100 * (sliderValue() + by)) / 100;
  setThreshold(Math.min(Math.max(moved, state.folder.lowest_score), 1));
}
