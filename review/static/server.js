// The page's calls to its server.

import { notify } from "./page.js";

const ABSENT = 0, ABANDONED = 499, MODEL_AWAY = 503;

export class Failure extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  // It passes by itself, and has one notice for all the calls that meet it.
  get isOutage() {
    return this.status === ABSENT || this.status === MODEL_AWAY;
  }
}

export const pause = () => new Promise((done) => setTimeout(done, 1000));

const asJson = (/** @type {Response} */ response) => response.json();

/** Never rejects. @template T @param {string} path @param {RequestInit} [options]
 * @param {(response: Response) => Promise<T>} [read] @returns {Promise<T | Failure>} */
export async function ask(path, options, read = asJson) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (options?.signal?.aborted) return new Failure("No longer wanted", ABANDONED);
  const absence = "`histoline review` does not answer. Start it again, and this page goes on by itself.";
  notify("server", response ? "" : absence);
  if (!response) return new Failure(absence, ABSENT);
  const answer = await (response.ok ? read : asJson)(response).catch(() => undefined);
  if (response.ok && answer !== undefined) return answer;
  const failure = new Failure(answer?.error ?? `Histoline failed (${response.status})`, response.status);
  if (response.status === MODEL_AWAY) {
    notify(
      "model",
      `${failure.message} Labels and comments are still saved. The maps will return by themselves.`,
    );
  }
  return failure;
}

/** @template T @param {string} path @param {object} body @returns {Promise<T | Failure>} */
export function send(path, body) {
  const isFile = body instanceof Blob;
  return ask(path, {
    method: "POST",
    headers: { "X-Histoline": "1", "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  });
}

/** @param {string} path @param {AbortSignal} signal */
export const picture = (path, signal) =>
  ask(path, { signal }, async (response) => createImageBitmap(await response.blob()));

/** Calls again until an outage is over. @template T @param {() => Promise<T | Failure>} call */
export async function patiently(call) {
  for (;; await pause()) {
    const answer = await call();
    if (!(answer instanceof Failure && answer.isOutage)) return answer;
  }
}
