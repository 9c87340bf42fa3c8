// Measuring a screen: its refresh rate, its size, its distance and its gamma.

import { card, element, labelled, make, nextFrame, paragraph } from "./cards.js";
import { opaqueContext } from "./viewport.js";

/** @import { Words } from "./types.js" */

const CARD_CM = 8.56;
const BLIND_SPOT_DEG = 13.5;
const SWEEPS = 5;
const SWEEP_CM_PER_S = 3;
const STILL_MS = 700; // the dot rests this long before it moves, so that a double press counts once
const NEAREST_CM = 25;
const FURTHEST_CM = 150;
const MOST_SPREAD = 0.3; // of the middle three sweeps, as a share of their median
const TIMED_FRAMES = 60;

/** @param {number[]} values */
export function sorted(values) {
  return values.toSorted((a, b) => a - b);
}

/** Return the time between frames, in ms. It is a mean, for some browsers round each time to a millisecond. */
export async function framePeriod() {
  const intervals = [];
  for (let last = await nextFrame(); intervals.length < TIMED_FRAMES;) {
    const time = await nextFrame();
    intervals.push(time - last);
    last = time;
  }
  const median = sorted(intervals)[TIMED_FRAMES / 2];
  const usual = intervals.filter((interval) => Math.abs(interval / median - 1) < 0.4);
  return usual.reduce((sum, interval) => sum + interval) / usual.length;
}

/**
 * Show a card with a slider, and return its value. With `mustMove`, the slider must be moved before going on.
 *
 * @param {{text: string, picture: HTMLElement, show: (value: number) => void, words: Words, mustMove: boolean}} what
 * @param {{min: number, max: number, step: number, value: number}} range
 */
async function adjust({ text, picture, show, words, mustMove }, { min, max, step, value }) {
  const slider = make("input", { type: "range", min: `${min}`, max: `${max}`, step: `${step}`, value: `${value}` });
  const done = make("button", { disabled: mustMove }, words.go_on);
  slider.oninput = () => {
    show(slider.valueAsNumber);
    done.disabled = false;
  };
  show(slider.valueAsNumber);
  await card([labelled(text, slider), picture], [done]);
  return slider.valueAsNumber;
}

/** Return the CSS pixels in a centimetre. @param {Words} words @param {number | undefined} last */
export async function pixelsPerCm(words, last, mustMove = !last) {
  const picture = make("div", { className: "bank-card" });
  const holder = make("div", { className: "holder" }, picture);
  const show = (/** @type {number} */ width) => {
    picture.style.width = `${width}px`;
    holder.style.minHeight = `${picture.offsetHeight}px`;
  };
  const range = { min: 100, max: 1000, step: 1, value: Math.round((last ?? 44) * CARD_CM) };
  return await adjust({ text: words.card, picture: holder, show, words, mustMove }, range) / CARD_CM;
}

/** Move a dot until the volunteer says it is gone. Return how far it got in CSS pixels, or NaN if they never do. */
async function sweep(/** @type {HTMLElement} */ dot, /** @type {number} */ fromPx, /** @type {number} */ pxPerCm) {
  const startMs = await nextFrame() + STILL_MS;
  let isGone = false;
  const listening = new AbortController();
  const report = (/** @type {Event} */ event) => isGone ||= event.timeStamp > startMs;
  addEventListener("pointerdown", report, listening);
  addEventListener("keydown", (event) => event.code === "Space" && !event.repeat && report(event), listening);
  let apartPx = 0;
  while (!isGone && apartPx < fromPx) {
    apartPx = pxPerCm * (2 + SWEEP_CM_PER_S * Math.max(await nextFrame() - startMs, 0) / 1000);
    dot.style.left = `${fromPx - apartPx}px`;
  }
  listening.abort();
  return isGone ? apartPx : NaN;
}

/** Return the viewing distance in cm by the blind spot, or NaN if the sweeps disagree. @param {number} pxPerCm */
async function byBlindSpot(pxPerCm) {
  const [square, dot] = ["square", "dot"].map((className) => make("div", { className }));
  const progress = make("progress", { max: SWEEPS, value: 0 });
  const fromPx = innerWidth - 1.5 * pxPerCm;
  for (const { style } of [square, dot]) {
    Object.assign(style, { left: `${fromPx}px`, width: `${0.7 * pxPerCm}px`, height: `${0.7 * pxPerCm}px` });
  }
  element("card").replaceChildren(make("div", { className: "sweep" }, square, dot, progress));
  const found = [];
  while (found.length < SWEEPS) {
    const apartPx = await sweep(dot, fromPx, pxPerCm);
    if (Number.isNaN(apartPx)) return NaN;
    progress.value = found.push(apartPx);
  }
  const [, low, middle, high] = sorted(found);
  if (high - low > MOST_SPREAD * middle) return NaN;
  return (low + middle + high) / 3 / pxPerCm / Math.tan(BLIND_SPOT_DEG * Math.PI / 180);
}

/** Return the viewing distance, and how it was found. @param {Words} words @param {number} pxPerCm */
export async function distance(words, pxPerCm, caution = "") {
  for (;; caution = words.measure_again) {
    if (await card([paragraph(caution, "caution"), paragraph(words.distance)], [words.go_on, words.use_tape])) {
      const typed = make("input", { type: "number", min: `${NEAREST_CM}`, max: `${FURTHEST_CM}`, required: true });
      typed.step = "any";
      await card([labelled(words.tape, typed)], [words.go_on]);
      return { cm: typed.valueAsNumber, by: "tape" };
    }
    const cm = await byBlindSpot(pxPerCm);
    if (cm >= NEAREST_CM && cm <= FURTHEST_CM) return { cm, by: "blind spot" };
  }
}

/** Return the gamma at which a grey matches lines of black and white. @param {Words} words @param {number} [last] */
export async function gamma(words, last, mustMove = !last) {
  const picture = make("canvas");
  const line = Math.max(Math.round(devicePixelRatio), 1);
  const side = 2 * line * Math.round(120 * devicePixelRatio / line);
  const context = opaqueContext(picture, 2 * side, side);
  const show = (/** @type {number} */ level) => {
    for (let y = 0; y < side; y += line) {
      context.fillStyle = (y / line) % 2 ? "#fff" : "#000";
      context.fillRect(0, y, 2 * side, line);
    }
    context.fillStyle = `rgb(${level} ${level} ${level})`;
    context.beginPath();
    context.arc(side, side / 2, side / 3, 0, 2 * Math.PI);
    context.fill();
  };
  const range = { min: 161, max: 203, step: 1, value: Math.round(255 * 0.5 ** (1 / (last ?? 2.2))) };
  const level = await adjust({ text: words.gamma, picture, show, words, mustMove }, range);
  return Math.log(0.5) / Math.log(level / 255);
}
