// The HTTP client. It uses XMLHttpRequest, because fetch does not report the progress of an upload.

class RequestError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = "";

/** Sets the bearer token of all later requests. */
export function setToken(value) {
  token = value.trim();
}

/**
 * Sends a request to the API.
 *
 * @param {string} method The HTTP method.
 * @param {string} path The path below `v1/`, with its query.
 * @param {{body?: FormData, signal?: AbortSignal, onUploadProgress?: Function}} options
 *   `onUploadProgress` receives the uploaded fraction of `body`.
 * @returns {Promise<XMLHttpRequest>} The finished request, whose `response` is a Blob.
 */
export function sendRequest(method, path, { body, signal, onUploadProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, `v1/${path}`);
    request.responseType = "blob";
    if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);

    request.upload.onprogress = (event) => onUploadProgress?.(event.loaded / event.total);
    request.onerror = () => {
      reject(new RequestError(0, "The server is unreachable. Check that it is still running."));
    };
    request.onabort = () => reject(signal.reason);
    request.onload = async () => {
      if (request.status < 300) resolve(request);
      else reject(await parseError(request));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

/** Sends a request like `sendRequest`, and resolves to its parsed JSON response. */
export async function requestJson(method, path, options) {
  return parseJson(await sendRequest(method, path, options));
}

/** Returns the path of a route of a model version. `action` is, for example, "/predict". */
export function buildModelPath(model, action = "") {
  return `models/${model.name}${action}?version=${model.version}`;
}

/** Returns the multipart form of a prediction or a solver job. */
export function buildFormData(file, settings) {
  const body = new FormData();
  body.append("file", file);
  for (const [key, value] of Object.entries(settings)) body.append(key, value);
  return body;
}

async function parseJson(request) {
  return JSON.parse(await request.response.text());
}

async function parseError(request) {
  const body = await parseJson(request).catch(() => ({}));
  const message = body.detail ?? `The request failed with HTTP status ${request.status}.`;
  return new RequestError(request.status, message);
}
