// Zoom and pan. A view puts the photo's pixel (0, 0) at (x, y) of the stage.

import { centre, clamp, holds } from "./geometry.js";
import { photo } from "./shown.js";
import { state, update } from "./store.js";

const MARGIN = 16;
const MOST_ZOOM = 16;
export const ZOOM_STEP = 1.5;

function fitted() {
  const [[width, height], [room, roomHeight]] = [photo().size, state.stageSize];
  const zoom = Math.max(
    1e-4,
    Math.min((room - 2 * MARGIN) / width, (roomHeight - 2 * MARGIN) / height),
  );
  return { zoom, x: (room - width * zoom) / 2, y: (roomHeight - height * zoom) / 2 };
}

export const view = () => state.view ?? fitted();

/** For a point or a box. */
export const toStage = (values, { zoom, x, y } = view()) =>
  values.map((value, index) => value * zoom + (index % 2 ? y : x));

export const toPhoto = (values, { zoom, x, y } = view()) =>
  values.map((value, index) => (value - (index % 2 ? y : x)) / zoom);

export const fit = () => update({ view: null });

/** The photo always reaches the middle of the stage, so that it cannot get lost. */
export function moveTo({ zoom, x, y }) {
  const [left, top] = [x, y].map((value, axis) => {
    const middle = state.stageSize[axis] / 2;
    return clamp(value, middle - photo().size[axis] * zoom, middle);
  });
  update({ view: { zoom, x: left, y: top } });
}

export function zoomBy(factor, point = state.stageSize.map((side) => side / 2)) {
  if (!photo()) return;
  const zoom = Math.min(view().zoom * factor, Math.max(MOST_ZOOM, 2 * fitted().zoom));
  if (zoom <= fitted().zoom) return fit();
  const [x, y] = toPhoto(point);
  moveTo({ zoom, x: point[0] - x * zoom, y: point[1] - y * zoom });
}

export function bringIntoView(corners) {
  const [x, y] = toStage(centre(corners));
  const [width, height] = state.stageSize;
  if (holds([0, 0, width, height], [x, y])) return;
  moveTo({ zoom: view().zoom, x: view().x + width / 2 - x, y: view().y + height / 2 - y });
}
