// Numbers, colours and progress, as the page shows them.

// Light enough for dark text, and far enough apart to tell on a photo.
const COLOURS = [
  "#ffd23f",
  "#4cd6ff",
  "#ff7eb6",
  "#6ee787",
  "#ff9a52",
  "#c4a1ff",
  "#3fe5cb",
  "#ff7b72",
  "#d4f25a",
  "#8fb4ff",
];
const GOLDEN_ANGLE = 137.5;
const NO_CLASS = "#c9ced6";

export const number = (value) => value.toLocaleString("en");

export const plural = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

export const percent = (value) => `${Math.round(value)}%`;

export function colour(objectClass) {
  if (!objectClass) return NO_CLASS;
  return COLOURS[objectClass.number] ?? `hsl(${objectClass.number * GOLDEN_ANGLE} 85% 72%)`;
}

/** Such as "Tuning · reading examples, 12 of 40". */
export function describe({ title, stage, done, total }) {
  const steps = total > 1 ? `${number(done)} of ${number(total)}` : "";
  const detail = [stage === title ? "" : stage.toLowerCase(), steps].filter(Boolean).join(" ");
  return detail ? `${title} · ${detail}` : title;
}
