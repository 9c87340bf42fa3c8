// Agreeing to take part, and open enrolment.

import { card, labelled, make, paragraph } from "./cards.js";
import { keep, recall } from "./memory.js";

/** @import { Server } from "./api.js" */
/** @import { Words } from "./types.js" */

/** @param {string} text @param {HTMLElement[]} questions @param {Words} words */
export async function agree(text, questions, words) {
  const box = make("input", { type: "checkbox", required: true });
  await card([paragraph(text), labelled(words.agree, box), ...questions], [words.go_on]);
}

function newSecret() {
  return Array.from(crypto.getRandomValues(new Uint8Array(20)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} token */
function putInAddress(token) {
  history.replaceState(null, "", `${location.pathname}#${token}`);
}

/**
 * Give a visitor their private link: the one that this browser has for their outside ID, or else a new one.
 *
 * @param {Server} server
 * @param {Words} words
 * @param {string | null} idParameter
 */
export async function join(server, words, idParameter) {
  const outside_id = (idParameter && new URLSearchParams(location.search).get(idParameter)) || null;
  const name = `link ${outside_id}`;
  if (recall("localStorage", name)) return putInAddress(recall("localStorage", name));
  const form = await server.post("form", { outside_id });
  const eligible = make("input", { type: "checkbox", required: true });
  const age = make("input", { type: "number", min: "1", max: "120", required: true });
  const answers = Object.keys(form.questions).map((name) =>
    make("input", { name, type: "text", maxLength: 200, required: true, pattern: ".*\\S.*" })
  );
  const questions = answers.map((input) => labelled(form.questions[input.name], input));
  if (form.asks_age) questions.unshift(labelled(words.age, age));
  await agree(form.text, [labelled(words.eligible, eligible), ...questions], words);
  const { token } = await server.post("join", {
    outside_id,
    sha256: form.sha256,
    secret: newSecret(),
    age: form.asks_age ? age.valueAsNumber : null,
    screening: Object.fromEntries(answers.map((input) => [input.name, input.value.trim()])),
  });
  if (outside_id) keep("localStorage", name, token); // else the next visitor at this computer would be taken for them
  putInAddress(token);
  const link = make("input", { type: "text", value: location.href, readOnly: true, onfocus: () => link.select() });
  await card([labelled(words.keep_link, link)], [words.go_on]);
}
