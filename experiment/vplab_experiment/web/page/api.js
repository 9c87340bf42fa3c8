// Requests to the server. Each is sent again until it arrives, and the server counts it once.

import { element, sleep } from "./cards.js";

const TIMEOUT_MS = 60_000;
const PATIENCE_MS = 2000;
const TRIED_AGAIN = [408, 429, 502, 503, 504];

/** The server will not go on. The message, if any, is for the volunteer. */
export class Refusal extends Error {}

export class Server {
  /** The text that is shown while the server cannot be reached. */
  reconnecting = "…";

  /**
   * @param {string} path
   * @param {object} body
   * @returns {Promise<any>}
   */
  async post(path, body = {}) {
    const notice = element("notice");
    const timer = setTimeout(
      () => Object.assign(notice, { textContent: this.reconnecting, hidden: false }),
      PATIENCE_MS,
    );
    try {
      for (let waitMs = 100;; waitMs = Math.min(1.5 * waitMs, 3000)) {
        const reply = await this.#try(path, JSON.stringify(body));
        if (reply) return reply;
        await sleep(waitMs);
      }
    } finally {
      clearTimeout(timer);
      notice.hidden = true;
    }
  }

  /** @param {string} path @param {string} body */
  async #try(path, body) {
    let response, reply;
    try {
      response = await fetch(`api/${path}`, {
        method: "POST",
        headers: { "Content-Type": "application/json", Authorization: `Bearer ${encodeURIComponent(token())}` },
        body,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (TRIED_AGAIN.includes(response.status)) return null;
      reply = response.status === 500 ? {} : await response.json();
    } catch {
      return null; // the connection failed, or a proxy has answered in the server's place
    }
    if (!response.ok) throw new Refusal(reply.text);
    return reply;
  }
}

/** Return the private part of the link. */
export function token() {
  return location.hash.slice(1);
}
