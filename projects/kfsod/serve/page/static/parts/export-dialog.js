// Saving the model, running it over the folder, and what came of that.

import { html, useState } from "../preact.js";
import { apiUrl, request } from "../state/api.js";
import { unsaved } from "../state/outbox.js";
import { state } from "../state/store.js";
import { refresh } from "../state/sync.js";
import { describe, number, percent, plural } from "../words.js";
import { Dialog, Icon } from "./controls.js";
import { doneCount } from "./gallery.js";

const FORMATS = { yolo: "YOLO", voc: "VOC", csv: "CSV", "label-studio": "Label Studio" };
const KINDS = {
  all: [
    "Labels and counts of all photos",
    "Runs the model over the folder. Your own boxes are kept.",
  ],
  done: ["Labels and counts of done photos", "Only boxes that you have drawn or accepted."],
  classes: [
    "Class file",
    "The model, for kfsod detect and kfsod serve. It holds the example photos.",
  ],
  onnx: ["ONNX model", "Runs without PyTorch, and holds no photo."],
};

function Check({ label, isOn, onSwitch, disabled }) {
  return html`<label
    ><input
      type="checkbox"
      checked=${isOn}
      disabled=${disabled}
      onChange=${onSwitch}
    />${label}</label
  >`;
}

function Choices({ order, setOrder }) {
  const { kind, formats, pictures } = order;
  const toggled = (format) =>
    formats.includes(format) ? formats.filter((one) => one !== format) : [...formats, format];
  return html`
    <div class="kinds">
      ${Object.entries(KINDS).map(
        ([key, [title, text]]) =>
          html` <label class="kind">
            <input
              type="radio"
              name="kind"
              checked=${kind === key}
              onChange=${() => setOrder({ ...order, kind: key })}
            />
            <span><strong>${title}</strong><span class="note">${text}</span></span>
          </label>`,
      )}
    </div>
    <fieldset class="formats" disabled=${kind !== "all" && kind !== "done"}>
      <${Check} label="COCO" isOn disabled />
      ${Object.entries(FORMATS).map(([format, label]) => html`<${Check} label=${label} isOn=${formats.includes(format)} onSwitch=${() => setOrder({ ...order, formats: toggled(format) })} />`)}
      <${Check}
        label="Drawn pictures"
        isOn=${pictures}
        onSwitch=${() => setOrder({ ...order, pictures: !pictures })}
      />
    </fieldset>
  `;
}

function Outcome({ path, files, photos, counts, left_out: leftOut }) {
  const totals = Object.entries(counts).map(([name, count]) => `${name} ${number(count)}`);
  const news = photos ? `${plural(photos, "photo")} exported` : "Saved";
  return html`
    <div class="outcome" role="status">
      <p><strong>${news}</strong> to <code>${path}</code></p>
      ${totals.length > 0 && html`<p class="note">${totals.join(" · ")}</p>`}
      ${
        leftOut.length > 0 &&
        html` <details class="problem">
          <summary>${plural(leftOut.length, "photo")} could not be read</summary>
          ${leftOut.map((line) => html`<p>${line}</p>`)}
        </details>`
      }
      <p class="files">
        ${files.map((name) => html`<a href=${apiUrl(`export/${name}`)} download><${Icon} name="download" />${name}</a>`)}
      </p>
    </div>
  `;
}

function Running({ activity }) {
  const steps = activity?.total ? { value: activity.done, max: activity.total } : {};
  return html`
    <div class="outcome running">
      <p>${activity ? describe(activity) : "Starting"}</p>
      <progress key=${Boolean(activity?.total)} aria-label="Export" ...${steps} />
      <p class="note">You can close this and go on labelling.</p>
    </div>
  `;
}

function Job({ job }) {
  if (job.state === "running") return html`<${Running} activity=${state.work.background} />`;
  if (job.state === "finished") return html`<${Outcome} ...${job} />`;
  if (job.state === "failed")
    return html`<p class="outcome problem" role="alert">${job.problem}</p>`;
  return html`<p class="outcome" role="status">
    Stopped. Until the next edit, the same export goes on where it stopped.
  </p>`;
}

/** What to know before `kind` is exported, and whether it can be. */
function readiness(kind) {
  if (kind === "done")
    return doneCount() ? [true, plural(doneCount(), "photo")] : [false, "No photo is done yet."];
  if (!state.work.model) return [false, "Draw a box first."];
  if (kind !== "all") return [true, "It learns from all your boxes first."];
  const threshold = state.threshold === null ? "as learnt" : percent(100 * state.threshold);
  return [true, `${plural(state.names.size, "photo")}, threshold ${threshold}`];
}

export function ExportDialog() {
  const { job } = state.work;
  const [order, setOrder] = useState({ kind: job?.kind ?? "all", formats: [], pictures: false });
  const [problem, setProblem] = useState(null);
  const [isReady, note] = readiness(order.kind);

  async function send(path, body) {
    setProblem(await request(apiUrl(path), body).catch((error) => error.message));
    refresh();
  }

  return html`
    <${Dialog} title="Export" class="export">
      <${Choices} order=${order} setOrder=${setOrder} />
      ${problem ? html`<p class="outcome problem" role="alert">${problem}</p>` : job && html`<${Job} job=${job} />`}
      <footer>
        <span class="note">${note}</span>
        ${
          job?.state === "running"
            ? html`<button onClick=${() => send("export/stop", {})}>Stop</button>`
            : html`<button
                class="primary"
                disabled=${!isReady || unsaved().length > 0}
                onClick=${() => send("export", { ...order, threshold: state.threshold })}
              >
                Start
              </button>`
        }
      </footer>
    <//>
  `;
}
