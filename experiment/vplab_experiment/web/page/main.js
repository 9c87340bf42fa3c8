// A volunteer's visit, from their link to the day of their next session.

import { Refusal, Server, token } from "./api.js";
import { card, make, paragraph } from "./cards.js";
import { agree, join } from "./consent.js";
import { distance } from "./measure.js";
import { Player, ScreenChanged } from "./player.js";
import { described, forget, remember, setUp } from "./setup.js";
import { viewport } from "./viewport.js";

/** @import { Setup } from "./setup.js" */
/** @import { Words } from "./types.js" */

const server = new Server();
/** @type {{words: Words, id_parameter: string | null, min_refresh_hz: number}} */
const study = await server.post("words");
const { words } = study;

function zone() {
  return { utc_offset_min: -new Date().getTimezoneOffset() };
}

/** @param {string} url */
function handIn(url) {
  return url ? [make("a", { className: "button", href: url, rel: "noreferrer" }, words.hand_in)] : [];
}

/** Write a date out in the page's language. @param {string} day such as 2031-03-01 */
function written(day) {
  return new Date(`${day}T12:00`).toLocaleDateString(words.language, {
    weekday: "long",
    day: "numeric",
    month: "long",
  });
}

/** Begin a sitting. If the screen will not do, say why, and measure the distance again. @param {Setup} setup */
async function begin(setup) {
  for (;;) {
    const reply = await server.post("begin", { ...zone(), ...described(setup) });
    if (reply.advice) {
      setup.distance = await distance(words, setup.pxPerCm, reply.advice);
      if (viewport() !== setup.viewport) throw new ScreenChanged();
    } else if (reply.unfit) {
      throw new ScreenChanged(reply.unfit);
    } else {
      remember(setup);
      return reply;
    }
  }
}

async function visit() {
  if (!token()) await join(server, words, study.id_parameter);
  /** @type {Setup | null} */
  let setup = null;
  let goodbye = "";
  let caution = "";
  for (;;) {
    const now = await server.post("welcome", zone());
    const thanks = [paragraph(goodbye), ...handIn(now.return_url)];
    if (now.next === "closed") {
      forget();
      if (document.fullscreenElement) document.exitFullscreen();
      return card([...thanks, paragraph(now.day ? now.text.replace("{day}", written(now.day)) : now.text)]);
    }
    if (setup && !now.at_once) await card([...thanks, paragraph(words.next_now)], [words.go_on]);
    if (now.next === "consent") {
      await agree(now.text, [], words);
      await server.post("consent", { sha256: now.sha256 });
      continue;
    }
    try {
      if (setup && setup.viewport !== viewport()) setup = null;
      setup ??= await setUp(words, { minHz: study.min_refresh_hz, tone: now.tone, rehearsal: now.rehearsal, caution });
      goodbye = await new Player(server, words, setup, await begin(setup)).run();
    } catch (error) {
      if (!(error instanceof ScreenChanged)) throw error;
      forget();
      setup = null;
      caution = error.message || words.screen_changed;
    }
  }
}

document.title = words.title;
document.documentElement.lang = words.language;
server.reconnecting = words.reconnecting;
addEventListener("hashchange", () => location.reload());
try {
  await visit();
} catch (error) {
  if (document.fullscreenElement) document.exitFullscreen();
  card([paragraph((error instanceof Refusal && error.message) || words.fault)]);
  if (!(error instanceof Refusal)) throw error;
}
