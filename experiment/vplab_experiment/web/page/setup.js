// What comes before a sitting: how the volunteer answers, and all that the server must know of their screen.

import { card, make, paragraph } from "./cards.js";
import * as measure from "./measure.js";
import { keep, recall } from "./memory.js";
import { play, wake } from "./sound.js";
import { fillScreen, viewport } from "./viewport.js";

/** @import { Tone, Words } from "./types.js" */
/**
 * @typedef {{viewport: string, at: number, periodMs: number, pxPerCm: number, distance: {cm: number, by: string},
 *   gamma: number, byPointer: boolean}} Setup
 */

const PAD_PX = 72; // as in style.css
const STILL_SEATED_MS = 3_600_000;

function engine() {
  const marks = { Firefox: "Firefox/", Chromium: "Chrome/", Safari: "Safari/" };
  return Object.entries(marks).find(([, mark]) => navigator.userAgent.includes(mark))?.[0] ?? "other";
}

/** Return the stage's width and height, in even numbers of device pixels. @param {Setup} setup */
export function stageSize(setup) {
  const sides = [innerWidth, innerHeight - (setup.byPointer ? PAD_PX : 0)];
  return sides.map((side) => Math.max(2 * Math.floor(side * devicePixelRatio / 2), 64));
}

/** Return what the server is told. It has no user agent, and nothing else that would tell one computer from another. */
export function described(/** @type {Setup} */ setup) {
  const [width_px, height_px] = stageSize(setup);
  const rounded = (/** @type {number} */ value, digits = 1) => Number(value.toFixed(digits));
  return {
    width_px,
    height_px,
    width_cm: rounded(width_px / devicePixelRatio / setup.pxPerCm),
    distance_cm: rounded(setup.distance.cm),
    refresh_hz: Math.round(1000 / setup.periodMs),
    browser: {
      engine: engine(),
      pixel_ratio: rounded(devicePixelRatio, 3),
      full_screen: Boolean(document.fullscreenElement),
      gamma: rounded(setup.gamma, 2),
      distance_by: setup.distance.by,
      answers_by: setup.byPointer ? "pointer" : "keyboard",
    },
  };
}

/** Keep a set-up that the server has accepted, for a reload and as the next one's defaults. @param {Setup} setup */
export function remember(setup) {
  keep("sessionStorage", "setup", setup);
  keep("localStorage", `screen ${setup.viewport}`, { pxPerCm: setup.pxPerCm, gamma: setup.gamma });
}

export function forget() {
  keep("sessionStorage", "setup", null);
}

/** @param {Words} words @param {number} minHz */
async function fastEnoughPeriod(words, minHz) {
  for (;;) {
    card([paragraph("…")]);
    const periodMs = await measure.framePeriod();
    const hz = Math.round(1000 / periodMs);
    if (hz >= minHz) return periodMs;
    await card([paragraph(words.too_slow.replace("{hz}", `${hz}`), "caution")], [words.go_on]);
  }
}

/**
 * Measure the screen. After a reload, what this tab has measured within the hour still holds.
 *
 * @param {Words} words
 * @param {{minHz: number, tone: Tone | null, rehearsal: boolean, caution: string}} options
 * @returns {Promise<Setup>}
 */
export async function setUp(words, { minHz, tone, rehearsal, caution }) {
  /** @type {Setup | null} */
  const recent = recall("sessionStorage", "setup");
  if (recent && Date.now() - recent.at < STILL_SEATED_MS) {
    await card([paragraph(words.paused)], [words.go_on]);
    if (tone) wake();
    await fillScreen();
    if (recent.viewport === viewport()) return recent;
    caution = words.screen_changed;
  }
  const intro = [paragraph(caution, "caution"), paragraph(words.prepare)];
  const byPointer = Boolean(await card(intro, [words.by_keyboard, words.by_pointer]));
  if (tone) wake();
  await fillScreen();
  const measured = viewport();
  const periodMs = await fastEnoughPeriod(words, minHz);
  const last = recall("localStorage", `screen ${measured}`);
  const mustMove = !last && !rehearsal;
  const pxPerCm = await measure.pixelsPerCm(words, last?.pxPerCm, mustMove);
  const distance = await measure.distance(words, pxPerCm);
  const gamma = await measure.gamma(words, last?.gamma, mustMove);
  if (tone) {
    const player = make("button", { type: "button", onclick: () => play(tone) }, words.play_tone);
    await card([paragraph(words.sound)], [player, words.go_on]);
  }
  if (measured !== viewport()) return setUp(words, { minHz, tone, rehearsal, caution: words.screen_changed });
  return { viewport: measured, at: Date.now(), periodMs, pxPerCm, distance, gamma, byPointer };
}
