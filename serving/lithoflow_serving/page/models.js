// The list of models, and the scores and lineage of the selected one.

import { buildModelPath, requestJson } from "./client.js";
import { createDescriptionList, createElement, createTable, getElement, setChildren } from "./elements.js";
import { FIELD_VIEWS } from "./fields.js";
import { showFieldInputs } from "./form.js";

const MAX_LISTED_SOURCES = 8;
const LOCAL_MLFLOW_URL = "http://127.0.0.1:5000";

let models = [];

/** Returns the selected model version, or undefined before the list has loaded. */
export function getSelectedModel() {
  return models.find((model) => model.uri === getElement("model").value);
}

/** Fills the list of models, grouped by field, and shows the first. */
export async function loadModels(context) {
  const response = await requestJson("GET", "models", context);
  models = response.models.filter((model) => model.field in FIELD_VIEWS);
  getElement("token-form").hidden = true;
  if (models.length === 0) {
    throw new Error("No model is registered yet. Train one: lithoflow run porous/quick");
  }
  setChildren("model", Object.keys(FIELD_VIEWS).map(createOptionGroup));
  getElement("prediction-form").hidden = false;
  await showSelectedModel(context);
}

/** Shows the inputs, scores and lineage of the selected model. */
export async function showSelectedModel(context) {
  const model = getSelectedModel();
  getElement("result").hidden = true;
  showFieldInputs(FIELD_VIEWS[model.field]);
  setChildren("about", []);

  const details = await requestJson("GET", buildModelPath(model), context);
  setChildren("about", [
    createElement("h2", {}, `About ${model.name} ${model.version}`),
    ...createTable("Scores and baselines", details.scores),
    createElement("p", {}, createElement("small", {}, details.notes.join(" "))),
    createElement("h3", {}, "Lineage"),
    createDescriptionList([
      ["Run", details.run_id],
      ["Code", details.lineage.code_version],
      ["Parent", details.lineage.parent],
      ["Data set", details.lineage.data_digest],
      ["Sources", formatSources(details.lineage.sources)],
    ]),
    createMlflowLink(details.mlflow_url),
  ]);
}

function isChampion(model) {
  return model.aliases.includes("champion");
}

/** Returns the options of a field with its champions first, or null if it has no model. */
function createOptionGroup(fieldName) {
  const fieldModels = models.filter((model) => model.field === fieldName);
  if (fieldModels.length === 0) return null;
  fieldModels.sort((left, right) => isChampion(right) - isChampion(left));
  return createElement("optgroup", { label: FIELD_VIEWS[fieldName].title }, fieldModels.map(createOption));
}

function createOption(model) {
  const suffix = isChampion(model) ? " (champion)" : "";
  return createElement("option", { value: model.uri }, `${model.name} ${model.version}${suffix}`);
}

function formatSources(sources) {
  const names = sources.slice(0, MAX_LISTED_SOURCES).map((source) => source.name).join(", ");
  const omittedCount = sources.length - MAX_LISTED_SOURCES;
  return omittedCount > 0 ? `${names} and ${omittedCount} more` : names;
}

function createMlflowLink(url) {
  const link = createElement("a", { href: url, target: "_blank", rel: "noreferrer" }, "Open it in MLflow");
  const paragraph = createElement("p", {}, link);
  if (url.startsWith(LOCAL_MLFLOW_URL)) {
    paragraph.append(", which ", createElement("code", {}, "lithoflow ui"), " starts.");
  }
  return paragraph;
}
