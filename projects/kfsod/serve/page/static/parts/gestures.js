// What the pointer does on the stage: draw, select, move, resize, pan and zoom.

import { useEffect, useRef, useState } from "../preact.js";
import { draw, reshape, select } from "../state/actions.js";
import {
  area,
  around,
  between,
  centre,
  clamp,
  holds,
  longerSide,
  shorterSide,
  within,
} from "../state/geometry.js";
import { items, photo, selected } from "../state/shown.js";
import { state } from "../state/store.js";
import { moveTo, toPhoto, view, zoomBy } from "../state/viewport.js";

// A drag of fewer screen pixels than this is a click, and a box cannot be thinner.
const CLICK_DISTANCE = 4;
// A box with both sides under this many screen pixels is a click that slipped.
const SLIP_DISTANCE = 8;
const WHEEL_ZOOM = 0.002;
const PINCH_ZOOM = 0.01;
const WHEEL_LINE = 30;

/** The smallest box at a point of the photo, so that one within another can be reached. */
function itemAt(point) {
  const under = state.hidesBoxes ? [] : items().filter((item) => holds(item.corners, point));
  return under.sort((first, second) => area(first.corners) - area(second.corners))[0];
}

function click(point, adds) {
  const item = itemAt(point);
  const others = adds ? selected().filter((one) => one.id !== item?.id) : [];
  select(item && !(adds && state.selection.includes(item.id)) ? [...others, item] : others);
}

function finishDrawing(frame, start) {
  const { zoom } = view();
  if (longerSide(frame) * zoom < SLIP_DISTANCE) click(start, false);
  else if (shorterSide(frame) * zoom >= CLICK_DISTANCE) draw(frame);
}

// Each kind of drag, given where it starts in the photo, gives a function of where it is now. That
// says what to show, and in `finish` what letting go would do.

const drawing = (start) => (point) => {
  const frame = within(between([...start, ...point]), photo().size);
  return { frame, isDrawing: true, finish: () => finishDrawing(frame, start) };
};

const selecting = (start) => (point) => {
  const frame = between([...start, ...point]);
  return {
    frame,
    finish: () => select(items().filter((item) => holds(frame, centre(item.corners)))),
  };
};

function reshaping(change) {
  const chosen = selected();
  return (point) => {
    const changed = chosen.map((item) => ({ ...item, corners: change(item.corners, point) }));
    return {
      changed,
      finish: () => changed.every((item) => area(item.corners) >= 1) && reshape(changed),
    };
  };
}

function moving(start) {
  const bounds = around(selected().map((item) => item.corners));
  const shift = (point, axis) =>
    clamp(point[axis] - start[axis], -bounds[axis], photo().size[axis] - bounds[axis + 2]);
  return reshaping((corners, point) =>
    corners.map((value, index) => value + shift(point, index % 2)),
  );
}

/** `edges` holds the indices of the corners' values that follow the pointer, in all chosen boxes. */
const resizing = (start, edges) =>
  reshaping((corners, point) => {
    const moved = corners.map((value, index) =>
      edges.includes(index) ? value + point[index % 2] - start[index % 2] : value,
    );
    return within(between(moved), photo().size);
  });

const panning =
  (start) =>
  (_, [x, y]) => {
    const { zoom } = view();
    moveTo({ zoom, x: x - start[0] * zoom, y: y - start[1] * zoom });
    return { isPanning: true };
  };

function dragFrom(event, start, isSpaceHeld) {
  if (event.button !== 0 || isSpaceHeld) return panning(start);
  if (event.target.dataset.edges) return resizing(start, event.target.dataset.edges);
  if (event.shiftKey) return selecting(start);
  return selected().some((item) => holds(item.corners, start)) ? moving(start) : drawing(start);
}

function useSpaceHeld() {
  const [isHeld, setHeld] = useState(false);
  useEffect(() => {
    const listener = (event) => {
      const isForPage = event.key === " " && event.target === document.body;
      if (isForPage || event.type === "blur") setHeld(event.type === "keydown");
    };
    for (const type of ["keydown", "keyup", "blur"]) window.addEventListener(type, listener);
  }, []);
  return isHeld;
}

/** The stage's event handlers, the drag in progress, the box under the pointer, and the cursor. */
export function useGestures() {
  const press = useRef(null);
  const [drag, setDrag] = useState(null);
  const [hovered, setHovered] = useState(null);
  const isSpaceHeld = useSpaceHeld();
  const isPressed = () => photo() && press.current?.photo === state.photoId;

  function place(event) {
    const { left, top } = event.currentTarget.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  function release() {
    press.current = null;
    setDrag(null);
  }

  const handlers = {
    onPointerDown(event) {
      const at = place(event);
      event.currentTarget.setPointerCapture(event.pointerId);
      press.current = {
        at,
        photo: state.photoId,
        follow: dragFrom(event, toPhoto(at), isSpaceHeld),
      };
    },
    onPointerMove(event) {
      const at = place(event);
      if (!isPressed()) return setHovered(itemAt(toPhoto(at))?.id);
      const distance = Math.hypot(at[0] - press.current.at[0], at[1] - press.current.at[1]);
      press.current.isDrag ||= distance >= CLICK_DISTANCE;
      if (press.current.isDrag) setDrag(press.current.follow(toPhoto(at), at));
    },
    onPointerUp(event) {
      const at = place(event);
      if (isPressed() && press.current.isDrag) press.current.follow(toPhoto(at), at).finish?.();
      else if (isPressed() && event.button === 0) click(toPhoto(at), event.shiftKey);
      release();
    },
    onPointerCancel: release,
    onPointerLeave: () => setHovered(null),
    onContextMenu: (event) => event.preventDefault(),
    onWheel(event) {
      event.preventDefault();
      const distance = event.deltaY * (event.deltaMode ? WHEEL_LINE : 1);
      zoomBy(Math.exp(-distance * (event.ctrlKey ? PINCH_ZOOM : WHEEL_ZOOM)), place(event));
    },
  };
  const cursor = drag?.isPanning
    ? "grabbing"
    : isSpaceHeld
      ? "grab"
      : state.selection.includes(hovered)
        ? "move"
        : "crosshair";
  return { handlers, drag, hovered, cursor };
}
