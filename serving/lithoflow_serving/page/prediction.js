// Requesting and displaying a prediction, verifying it with the solver, and downloading it.

import { buildFormData, buildModelPath, requestJson, sendRequest } from "./client.js";
import { createElement, createParagraph, formatValue, getElement, setChildren } from "./elements.js";
import { FIELD_VIEWS, formatPermeability } from "./fields.js";
import { getFile, readSettings, setFile, writeSettings } from "./form.js";
import { getSelectedModel } from "./models.js";

const MAX_FILE_BYTES = 2 ** 31;
const POLL_INTERVAL_MS = 400;
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

// The `{model, file, settings, prediction}` on display. The form may have changed since.
let currentResult = null;

/** Predicts from the form, and displays the result. */
export async function requestPrediction(context) {
  const model = getSelectedModel();
  const file = getFile();
  const settings = readSettings();
  getElement("result").hidden = true;
  if (!file) throw new Error("Choose a file first, or use a generated example.");
  if (file.size > MAX_FILE_BYTES) {
    throw new Error(`${file.name} exceeds the upload limit of 2 GiB. Use \`lithoflow predict\`.`);
  }

  const path = `${buildModelPath(model, "/predict")}&picture=true`;
  const body = buildFormData(file, settings);
  const { picture, ...prediction } = await requestJson("POST", path, { ...context, body });
  currentResult = { model, file, settings, prediction };
  showResult(currentResult, picture);
}

/** Fills the form with a generated input, and predicts from it. */
export async function predictSampleInput(context) {
  const request = await sendRequest("GET", buildModelPath(getSelectedModel(), "/example"), context);
  const fileName = request.getResponseHeader("Content-Disposition").split('"')[1];
  setFile(new File([request.response], fileName));
  writeSettings(JSON.parse(request.getResponseHeader("X-Settings")));
  await requestPrediction(context);
}

/** Runs the solver on the displayed scan, and compares its permeability with the prediction. */
export async function verifyPrediction(context) {
  const { file, settings, prediction } = currentResult;
  const result = await runSolverJob(buildFormData(file, { ...settings, ...prediction.solver }), context);
  const axes = Object.values(result.axes);
  const solverKVoxel2 = axes.reduce((sum, axis) => sum + axis.k_voxel2, 0) / axes.length;
  prediction.solver_k_voxel2 = solverKVoxel2; // The download includes it.
  getElement("verification").textContent = describeVerification(prediction, solverKVoxel2);
}

/** Saves the displayed result: as JSON for a permeability, and otherwise as a ZIP archive. */
export async function downloadResult(context) {
  const { model, file, settings, prediction } = currentResult;
  const stem = `${file.name.replace(/\.[^.]*$/, "")}-predicted`;
  if (prediction.solver) {
    saveBlob(new Blob([JSON.stringify(prediction, null, 2)]), `${stem}.json`);
    return;
  }
  const path = `${buildModelPath(model, "/predict")}&download=true`;
  const request = await sendRequest("POST", path, { ...context, body: buildFormData(file, settings) });
  saveBlob(request.response, `${stem}.zip`);
}

function showResult({ model, file, prediction }, pngBase64) {
  const view = FIELD_VIEWS[model.field];
  const previewUrl = `data:image/png;base64,${pngBase64}`;
  getElement("title").textContent = `${file.name}, by ${prediction.model}`;
  getElement("preview").src = previewUrl;
  getElement("preview").alt = view.previewAltText;
  getElement("save").href = previewUrl;
  getElement("verify").hidden = !prediction.solver;
  getElement("verification").textContent = "";

  URL.revokeObjectURL(document.querySelector("video")?.src); // Release the previous result's video.
  setChildren("summary", view.renderSummary(prediction, file));
  const notes = (prediction.notes ?? []).map((note) => createParagraph(note));
  const details = view.renderDetails?.(prediction) ?? [];
  setChildren("details", [...notes, ...details]);

  getElement("result").hidden = false;
  getElement("title").focus();
}

/** Submits a job and polls it until it has a result. Cancelling the task cancels the job. */
async function runSolverJob(body, context) {
  let job = await requestJson("POST", "solver/jobs", { ...context, body });
  const path = `solver/jobs/${job.job_id}`;
  context.signal.addEventListener("abort", () => sendRequest("DELETE", path).catch(() => {}));

  while (job.status === "waiting" || job.status === "running") {
    context.showStatus(job.progress || "Waiting for the solver");
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    job = await requestJson("GET", path, { signal: context.signal });
  }
  if (job.status !== "finished") throw new Error(job.detail ?? "The job was cancelled.");
  return job.result;
}

function describeVerification(prediction, solverKVoxel2) {
  const [lower, upper] = prediction.interval_voxel2;
  const position = lower <= solverKVoxel2 && solverKVoxel2 <= upper ? "within" : "outside";
  const comparison = `The solver gives ${formatPermeability(solverKVoxel2, prediction)}, ${position} the interval.`;
  if (!solverKVoxel2) return comparison;
  const errorPercentage = formatValue(100 * (prediction.k_voxel2 / solverKVoxel2 - 1), 2);
  return `${comparison} The model is off by ${errorPercentage}%.`;
}

function saveBlob(blob, fileName) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_URL_LIFETIME_MS);
}
