// The window that the stimuli fill.

import { sleep } from "./cards.js";

const STEADY_MS = 350; // a window takes some time to grow

/** Return a string that changes with the window's size, the zoom or the monitor. */
export function viewport() {
  return [innerWidth, innerHeight, devicePixelRatio].join(" ");
}

/** Fill the screen, where the browser allows it. Call this straight after a click or a key. */
export async function fillScreen() {
  if (document.fullscreenElement) return;
  await document.documentElement.requestFullscreen?.({ navigationUI: "hide" }).catch(() => {});
  for (let before = ""; before !== viewport();) {
    before = viewport();
    await sleep(STEADY_MS);
  }
}

/** Size a canvas in device pixels, so that it is never resampled. @param {HTMLCanvasElement} canvas */
export function opaqueContext(canvas, width = 0, height = 0) {
  Object.assign(canvas, { width, height });
  canvas.style.width = `${width / devicePixelRatio}px`;
  canvas.style.height = `${height / devicePixelRatio}px`;
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
}
