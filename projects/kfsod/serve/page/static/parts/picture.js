// The photo itself: a picture of all of it and, when zoomed in, a sharper one of the part in sight.

import { html, useEffect, useState } from "../preact.js";
import { lacksDetail, loadPicture, pictureUrl } from "../state/api.js";
import { area, within } from "../state/geometry.js";
import { toDo } from "../state/order.js";
import { state } from "../state/store.js";
import { toPhoto, view } from "../state/viewport.js";

// The sharper picture is fetched once the view has rested for so long.
const REST_MS = 120;
const LONGEST_SIDE = 4096;

/** The latest of the `wanted` pictures that has arrived. Each is a `url` and a `region`. */
function useArrived(id, wanted, delay) {
  const [arrived, setArrived] = useState(null);
  useEffect(() => {
    if (!wanted) return;
    const request = new AbortController();
    const load = async () =>
      (await loadPicture(id, wanted.url, request.signal)) && setArrived(wanted);
    const timer = setTimeout(load, delay);
    return () => {
      clearTimeout(timer);
      request.abort();
    };
  }, [wanted?.url, state.outage]);
  return wanted && arrived;
}

function detailInSight({ id, size }) {
  const [x0, y0, x1, y1] = within(toPhoto([0, 0, ...state.stageSize]), size);
  const region = [Math.floor(x0), Math.floor(y0), Math.ceil(x1), Math.ceil(y1)];
  if (!lacksDetail(size, view().zoom) || !area(region)) return null;
  const side = Math.ceil(Math.max(x1 - x0, y1 - y0) * view().zoom * devicePixelRatio);
  return { region, url: pictureUrl(id, Math.min(side, LONGEST_SIDE), region) };
}

function Layer({ url, region: [x0, y0, x1, y1], kind }) {
  return html`<image
    class=${kind}
    href=${url}
    x=${x0}
    y=${y0}
    width=${x1 - x0}
    height=${y1 - y0}
    preserveAspectRatio="none"
  />`;
}

export function Picture({ photo }) {
  const whole = useArrived(
    photo.id,
    { url: pictureUrl(photo.id), region: [0, 0, ...photo.size] },
    0,
  );
  const detail = useArrived(photo.id, detailInSight(photo), REST_MS);
  const [next, { zoom, x, y }] = [toDo()[0], view()];
  useArrived(next, whole && next && { url: pictureUrl(next) }, REST_MS);
  return html`
    <g transform="translate(${x} ${y}) scale(${zoom})">
      <rect class="backdrop" width=${photo.size[0]} height=${photo.size[1]} />
      ${whole && html`<${Layer} kind="whole" ...${whole} />`}
      ${detail && html`<${Layer} kind="detail" ...${detail} />`}
    </g>
  `;
}
