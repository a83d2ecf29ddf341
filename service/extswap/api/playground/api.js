// The HTTP client. A `request` is {route, fields} for a multipart body, or {route, json}.

const MAX_POLL_INTERVAL_MS = 300;

const MESSAGES_BY_ERROR_CODE = {
  unauthorized: "This server needs an API key. Enter a valid one at the top of the page.",
  overloaded: "The server is busy. Try again in a moment.",
  rate_limited: "Your key has made too many requests. Try again in a minute.",
  unavailable: "The server is not ready. Try again in a moment.",
  deadline_exceeded: "The request timed out. Try fewer steps or a smaller photo.",
};

export const getApiKey = () => document.querySelector("#api-key").value.trim();

function convertProblem({ code, detail, field }) {
  const prefix = field ? `${field[0].toUpperCase()}${field.slice(1).replaceAll("_", " ")}: ` : "";
  return new Error(MESSAGES_BY_ERROR_CODE[code] ?? prefix + detail);
}

/** Calls `fetch` with the API key. Throws an Error with a displayable message on failure. */
export async function fetchApi(path, { headers = {}, ...options } = {}) {
  if (getApiKey()) headers.Authorization = `Bearer ${getApiKey()}`;
  const response = await fetch(path, { headers, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const detail = `The server returned status ${response.status}.`;
  throw convertProblem(await response.json().catch(() => ({ detail })));
}

export function postRequest({ route, fields, json }, { accept = "*/*", headers = {}, signal } = {}) {
  let body = JSON.stringify(json);
  if (fields) {
    body = new FormData();
    for (const [name, value] of Object.entries(fields)) body.append(name, value);
  } else {
    headers["Content-Type"] = "application/json";
  }
  return fetchApi(route, { method: "POST", body, headers: { Accept: accept, ...headers }, signal });
}

/** Runs `request` as a job and returns its result as a Blob. Always deletes the job afterwards. */
export async function runJob(request, { accept = "*/*", signal, onProgress }) {
  const accepted = await postRequest(request, { headers: { Prefer: "respond-async" }, signal });
  let job = await accepted.json();
  const path = `jobs/${job.id}`;
  try {
    for (let intervalMs = 50; ["queued", "running"].includes(job.state); intervalMs *= 1.3) {
      await new Promise((resolve) => setTimeout(resolve, Math.min(intervalMs, MAX_POLL_INTERVAL_MS)));
      job = await (await fetchApi(path, { signal })).json();
      onProgress(job.progress);
    }
    return await (await fetchApi(`${path}/result`, { headers: { Accept: accept }, signal })).blob();
  } finally {
    fetchApi(path, { method: "DELETE" }).catch(() => {});
  }
}

/** Converts a base64 image of a JSON response to a File. */
export function decodeImageFile({ data, media_type }, fileName) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  return new File([bytes], fileName, { type: media_type });
}
