// The file and the settings of the prediction form.

import { createElement, getElement, setChildren } from "./elements.js";

// A value may contain spaces, so only whitespace before `key=` separates two settings.
const SETTING_SEPARATOR = /\s+(?=[\w.]+=)/;
const SETTING_PATTERN = /^([\w.]+)=(.*)$/;

/** Shows the inputs of a field. The user's entries are kept if the field has not changed. */
export function showFieldInputs(view) {
  if (getElement("input-hint").textContent === view.inputHint) return;
  getElement("input-hint").textContent = view.inputHint;
  getElement("file").value = "";
  getElement("extra-settings").value = "";
  const labels = Object.entries(view.settingLabels).map(([name, text]) =>
    createElement("label", {}, text, createElement("input", { name, spellcheck: false })),
  );
  setChildren("settings", labels);
}

export function getFile() {
  return getElement("file").files[0];
}

export function setFile(file) {
  const transfer = new DataTransfer();
  transfer.items.add(file);
  getElement("file").files = transfer.files;
}

/** Returns the non-empty settings, including the `key=value` pairs under "Other settings". */
export function readSettings() {
  const settings = {};
  for (const input of listSettingInputs()) {
    const value = input.value.trim();
    if (value) settings[input.name] = value;
  }
  const pairs = getElement("extra-settings").value.trim().split(SETTING_SEPARATOR).filter(Boolean);
  for (const pair of pairs) {
    const match = pair.match(SETTING_PATTERN);
    if (!match) throw new Error(`"${pair}" is not a setting; expected key=value.`);
    const [, key, value] = match;
    settings[key] = value;
  }
  return settings;
}

/** Fills the field's inputs from `settings`, and clears all other entries. */
export function writeSettings(settings) {
  for (const input of listSettingInputs()) input.value = settings[input.name] ?? "";
  getElement("extra-settings").value = "";
}

function listSettingInputs() {
  return getElement("settings").querySelectorAll("input");
}
