// Runs one asynchronous task at a time, and displays its progress and its error.

import { getElement } from "./elements.js";

const HTTP_UNAUTHORIZED = 401;

let currentController = null;

/**
 * Cancels the current task, and runs another.
 *
 * @param {string} description The status text while the task runs.
 * @param {Function} task An async function of a context `{signal, onUploadProgress, showStatus}`,
 *   which is also valid as the options of a request.
 */
export async function runTask(description, task) {
  cancelTask();
  const controller = new AbortController();
  currentController = controller;

  function onUploadProgress(fraction) {
    if (fraction < 1) showStatus("Uploading", fraction);
    else showStatus(description);
  }

  showStatus(description);
  getElement("error").textContent = "";
  getElement("activity").hidden = false;
  try {
    await task({ signal: controller.signal, onUploadProgress, showStatus });
  } catch (error) {
    if (!controller.signal.aborted) showError(error);
  } finally {
    // A newer task may have taken over the display.
    if (currentController === controller) {
      getElement("activity").hidden = true;
      showStatus(controller.signal.aborted ? "Cancelled." : "");
    }
  }
}

export function cancelTask() {
  currentController?.abort();
}

/** Sets the status text. Without `fraction`, the progress bar is indeterminate. */
function showStatus(text, fraction) {
  getElement("status").textContent = text;
  if (fraction === undefined) getElement("progress").removeAttribute("value");
  else getElement("progress").value = fraction;
}

function showError(error) {
  const isUnauthorized = error.status === HTTP_UNAUTHORIZED;
  // Before the user has entered a token, the token form is the only message.
  const isFirstTokenPrompt = isUnauthorized && !getElement("token").value;
  getElement("error").textContent = isFirstTokenPrompt ? "" : error.message;
  getElement("error").scrollIntoView({ block: "nearest" });
  if (isUnauthorized) {
    getElement("token-form").hidden = false;
    getElement("token").focus();
  }
}
