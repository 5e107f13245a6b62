// Boxes as [x0, y0, x1, y1].

const SAME_OBJECT_IOU = 0.5;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const area = ([x0, y0, x1, y1]) => Math.max(0, x1 - x0) * Math.max(0, y1 - y0);

export const shorterSide = ([x0, y0, x1, y1]) => Math.min(x1 - x0, y1 - y0);

export const longerSide = ([x0, y0, x1, y1]) => Math.max(x1 - x0, y1 - y0);

export const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;

export const centre = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];

/** The box with these two opposite corners. */
export const between = ([x0, y0, x1, y1]) => [
  Math.min(x0, x1),
  Math.min(y0, y1),
  Math.max(x0, x1),
  Math.max(y0, y1),
];

export const within = (corners, size) =>
  corners.map((value, index) => clamp(value, 0, size[index % 2]));

export const shared = (first, second) =>
  first.map((value, index) => (index < 2 ? Math.max : Math.min)(value, second[index]));

export const around = (boxes) =>
  boxes.reduce((all, box) =>
    all.map((value, index) => (index < 2 ? Math.min : Math.max)(value, box[index])),
  );

export function isSameObject(first, second) {
  const common = area(shared(first, second));
  return common > SAME_OBJECT_IOU * (area(first) + area(second) - common);
}
