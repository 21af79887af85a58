// The entry point of the page. It connects the controls to tasks, and loads the list of models.

import { setToken } from "./client.js";
import { getElement } from "./elements.js";
import { setFile } from "./form.js";
import { getSelectedModel, loadModels, showSelectedModel } from "./models.js";
import { downloadResult, predictSampleInput, requestPrediction, verifyPrediction } from "./prediction.js";
import { cancelTask, runTask } from "./tasks.js";

/** Runs a task in place of the default action of an element's event. */
function bindTask(elementId, eventType, description, task) {
  getElement(elementId).addEventListener(eventType, (event) => {
    event.preventDefault();
    runTask(description, task);
  });
}

function submitToken(context) {
  setToken(getElement("token").value);
  return loadModels(context);
}

/** Highlights the drop zone during a drag, and predicts from a file dropped anywhere on the page. */
function handleDragEvent(event) {
  event.preventDefault();
  getElement("drop-zone").classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop" && event.dataTransfer.files.length > 0 && getSelectedModel()) {
    setFile(event.dataTransfer.files[0]);
    runTask("Predicting", requestPrediction);
  }
}

bindTask("token-form", "submit", "Listing the models", submitToken);
bindTask("model", "change", "Loading the model's details", showSelectedModel);
bindTask("prediction-form", "submit", "Predicting", requestPrediction);
bindTask("example", "click", "Generating an example and predicting", predictSampleInput);
bindTask("verify", "click", "Starting the solver", verifyPrediction);
bindTask("download", "click", "Writing the files", downloadResult);
getElement("cancel").addEventListener("click", cancelTask);
for (const eventType of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(eventType, handleDragEvent);
}

runTask("Listing the models", loadModels);
