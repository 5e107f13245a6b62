// Talking to the server.

import { newId, state, update } from "./store.js";

/** Tells this tab from others, and its pictures from those that the browser kept before a reload. */
export const TAB = newId();

const UNREACHABLE = "The server cannot be reached. Start kfsod label again, and this page goes on.";
const BAD_INPUT = 422;
const PICTURE_SIDE = 2048;

/** Why a request failed. After a refusal, sending it again would not help. */
class Failure extends Error {
  constructor(message, status) {
    super(message[0].toUpperCase() + message.slice(1));
    this.detail = message;
    this.isRefusal = status === BAD_INPUT;
  }
}

async function respond(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Failure(UNREACHABLE);
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Failure(detail || `the server answers ${response.status}`, response.status);
}

export async function request(url, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  return (await respond(url, options)).json();
}

export const apiUrl = (path) => `api/${state.folder.key}/${path}`;

export const thumbnailUrl = (photo) => apiUrl(`photos/${photo}/thumbnail?tab=${TAB}`);

export function pictureUrl(photo, side = PICTURE_SIDE, region = []) {
  const corners = region.map((value) => `&region=${value}`).join("");
  return apiUrl(`photos/${photo}/picture?tab=${TAB}&side=${side}${corners}`);
}

/** Whether a photo's first picture leaves out detail that `zoom` would show. */
export const lacksDetail = (size, zoom) =>
  Math.max(...size) * Math.min(1, zoom * devicePixelRatio) > PICTURE_SIDE;

/** Bring a picture into the browser's cache. Unlike an image element, this hears why it failed. */
export async function loadPicture(photo, url, signal) {
  try {
    await (await respond(url, { signal })).blob();
    return true;
  } catch (error) {
    if (error.isRefusal) update({ unreadable: { ...state.unreadable, [photo]: error.detail } });
    return false;
  }
}
