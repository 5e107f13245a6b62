// The boxes on the photo: solid if confirmed, dashed if suggested, and crossed out if rejected.

import { html, useMemo } from "../preact.js";
import { area, shared, shorterSide } from "../state/geometry.js";
import { classes, classOf, isSuggestion } from "../state/shown.js";
import { state } from "../state/store.js";
import { toStage, view } from "../state/viewport.js";
import { colour, percent } from "../words.js";

// With more boxes in sight, or on a smaller box, captions would hide the objects.
const MOST_CAPTIONS = 25;
const SMALLEST_CAPTIONED = 36;
const CAPTION_HEIGHT = 18;
const LETTER_WIDTH = 6.5;
const HANDLE = 8;
// On a shorter side than this, the handles in the middle would cover those at the corners.
const ROOM_FOR_SIDE_HANDLES = 30;
// By the indices of the corners' values that each moves.
const HANDLES = {
  "01": "nwse",
  21: "nesw",
  "03": "nesw",
  23: "nwse",
  0: "ew",
  2: "ew",
  1: "ns",
  3: "ns",
};

export function Rectangle({ corners: [x0, y0, x1, y1], ...rest }) {
  return html`<rect x=${x0} y=${y0} width=${x1 - x0} height=${y1 - y0} ...${rest} />`;
}

function Box({ item, corners, isLit }) {
  const [x0, y0, x1, y1] = corners;
  return html`
    <g
      class="box ${item.kind} ${isLit ? "lit" : ""}"
      style=${{ color: colour(item.kind === "rejected" ? null : classOf(item)) }}
    >
      <${Rectangle} class="halo" corners=${corners} />
      <${Rectangle} class="line" corners=${corners} />
      ${item.kind === "rejected" && html`<path class="line" d="M${x0} ${y0}L${x1} ${y1}M${x1} ${y0}L${x0} ${y1}" />`}
    </g>
  `;
}

function Handles({ corners }) {
  const isRoomy = shorterSide(corners) >= ROOM_FOR_SIDE_HANDLES;
  const handles = Object.entries(HANDLES).filter(([edges]) => isRoomy || edges.length === 2);
  return handles.map(([edges, direction]) => {
    const [x, y] = [0, 1].map((axis) => {
      const edge = [axis, axis + 2].find((index) => edges.includes(index));
      return (corners[edge] ?? (corners[axis] + corners[axis + 2]) / 2) - HANDLE / 2;
    });
    return html`<rect
      class="handle"
      data-edges=${edges}
      x=${x}
      y=${y}
      width=${HANDLE}
      height=${HANDLE}
      rx="2"
      style=${{ cursor: `${direction}-resize` }}
    />`;
  });
}

/** Those of `items` that are in sight, each with its corners on the stage. */
function inSight(items) {
  const [present, stage] = [view(), [0, 0, ...state.stageSize]];
  const placed = items.map((item) => ({ item, corners: toStage(item.corners, present) }));
  return placed.filter(({ corners }) => area(shared(corners, stage)) > 0);
}

/** Drawn again only when the boxes or the view change, since there may be thousands. */
export function Boxes({ items }) {
  const inputs = [items, classes(), ...Object.values(view()), ...state.stageSize];
  return useMemo(
    () =>
      html`<g class="boxes"
        >${inSight(items).map((one) => html`<${Box} key=${one.item.id} ...${one} />`)}</g
      >`,
    inputs,
  );
}

/** Over the others: the boxes that are selected or under the pointer. */
export function LitBoxes({ items }) {
  return inSight(items).map(
    (one) => html`
      <${Box} ...${one} isLit />
      ${state.selection.includes(one.item.id) && html`<${Handles} corners=${one.corners} />`}
    `,
  );
}

function captionText(item) {
  const name = classOf(item)?.name ?? "";
  if (item.kind === "rejected") return name ? `not ${name}` : "rejected";
  if (item.kind === "ignored") return `${name} (ignored)`;
  return isSuggestion(item) ? `${name} ${percent(100 * item.score)}` : name;
}

/** The `lit` boxes always get one. Of the others, none covers an earlier one. */
export function Captions({ items, lit }) {
  const others = inSight(items).filter(
    ({ item }) => item.kind !== "rejected" && !lit.includes(item),
  );
  const roomy = others.filter(({ corners }) => Math.sqrt(area(corners)) >= SMALLEST_CAPTIONED);
  const wanted = [
    ...inSight(lit.slice(0, MOST_CAPTIONS)),
    ...(others.length > MOST_CAPTIONS ? [] : roomy.reverse()),
  ];
  const taken = [];
  return wanted.map(({ item, corners }) => {
    const [text, left, top] = [
      captionText(item),
      Math.max(0, corners[0] - 1),
      Math.max(0, corners[1] - CAPTION_HEIGHT),
    ];
    const place = [left, top, left + LETTER_WIDTH * (text.length + 1), top + CAPTION_HEIGHT];
    if (!text || taken.some((other) => area(shared(place, other)) > 0)) return null;
    taken.push(place);
    const style = {
      left: `${left}px`,
      top: `${top}px`,
      "--colour": colour(item.kind === "rejected" ? null : classOf(item)),
    };
    return html`<span class="caption ${item.kind}" style=${style}>${text}</span>`;
  });
}
