// DOM helpers, and the parts of the page that all tabs share: error, progress and curl command.

import { runJob } from "./api.js";
import { buildCurlCommand } from "./curl.js";

export const $ = (selector, root = document) => root.querySelector(selector);
export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Shows `error`, or clears the message if it is null. */
export function showError(error) {
  $("#error").hidden = !error || error.name === "AbortError";
  $("#error").textContent = error?.message ?? "";
}

/** Wraps an event handler so that its exceptions are shown to the user. */
export const catchErrors = (handler) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  showError(null);
  try {
    await handler(event);
  } catch (error) {
    showError(error);
  }
};

/** Returns the non-empty values of the named form fields. */
export function getFormValues(form, ...names) {
  const entries = names.map((name) => [name, form.elements[name].value]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/** Sets an element's `src` or `href` to `blob`, and revokes the previous URL. */
export function setBlobUrl(element, property, blob) {
  URL.revokeObjectURL(element[property]);
  element[property] = URL.createObjectURL(blob);
  return element;
}

export function setDownload(link, blob, fileName) {
  return Object.assign(setBlobUrl(link, "href", blob), { download: fileName });
}

let activeController;
$("#job-progress button").addEventListener("click", () => activeController.abort());
addEventListener("pagehide", () => activeController?.abort());

/** Aborts the running job, if any, and runs `request` with a progress bar. Returns a Blob. */
export async function runWithProgress(request, outputName, accept) {
  activeController?.abort();
  const controller = (activeController = new AbortController());
  const progressBar = $("#job-progress progress");
  progressBar.removeAttribute("value"); // indeterminate until the first slice completes
  const onProgress = (fraction) => fraction && (progressBar.value = fraction);
  $("#command pre").textContent = buildCurlCommand(request, outputName);
  $("#command").hidden = $("#job-progress").hidden = false;
  try {
    return await runJob(request, { accept, signal: controller.signal, onProgress });
  } finally {
    if (activeController === controller) $("#job-progress").hidden = true;
  }
}
