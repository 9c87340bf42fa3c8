// Keys, clicks and taps. A key has the name that it has in the booth: see keys.py.

import { element, make } from "./cards.js";

/** @import { Button, Point } from "./types.js" */
/** @typedef {{timeMs: number, key?: string, place?: Point}} Press */

/** @type {Record<string, string>} */
const SIGNS = { ",": "comma", ".": "period", "/": "slash", ";": "semicolon", "-": "minus" };
/** @type {Record<string, string>} */
const PLACES = {
  Enter: "return",
  ShiftLeft: "lshift",
  ShiftRight: "rshift",
  ControlLeft: "lctrl",
  ControlRight: "rctrl",
};

/**
 * Name a key by the Latin letter that it types, or by a sign that the design uses, and else by its position.
 *
 * @param {KeyboardEvent} event
 * @param {string[]} inUse
 */
export function nameOf({ key, code }, inUse) {
  if (/^[a-z]$/i.test(key)) return key.toLowerCase();
  if (inUse.includes(SIGNS[key])) return SIGNS[key];
  return PLACES[code] ?? code.replace(/^(Key|Digit|Arrow)/, "").replace("Numpad", "num_").toLowerCase();
}

export class Inputs {
  /** @type {Press[]} */
  #presses = [];
  #offered = "";

  /**
   * @param {{answerKeys: string[], byPointer: boolean, placeOf: (event: PointerEvent) => Point}} options
   * @param {{signal: AbortSignal}} listening
   */
  constructor({ answerKeys, byPointer, placeOf }, listening) {
    Object.assign(element("pad"), { hidden: !byPointer }).replaceChildren();
    addEventListener("keydown", (event) => {
      if (!element("card").hidden) return;
      const key = nameOf(event, answerKeys);
      if (answerKeys.includes(key) || key === "space") event.preventDefault(); // which might scroll, reload or search
      if (!event.repeat) this.#presses.push({ key, timeMs: event.timeStamp });
    }, listening);
    element("canvas").addEventListener("pointerdown", (event) => {
      this.#presses.push({ place: placeOf(event), timeMs: event.timeStamp });
    }, listening);
    element("stage").addEventListener("contextmenu", (event) => event.preventDefault(), listening);
  }

  /** Return the presses since the last call, in order. */
  read() {
    return this.#presses.splice(0);
  }

  /** Put keys on the screen, for those who have no keyboard. @param {Button[]} buttons */
  offer(buttons) {
    if (JSON.stringify(buttons) === this.#offered) return;
    this.#offered = JSON.stringify(buttons);
    element("pad").replaceChildren(...buttons.map(({ key, label }) => {
      const onpointerdown = (/** @type {PointerEvent} */ event) => this.#presses.push({ key, timeMs: event.timeStamp });
      return make("button", { tabIndex: -1, dir: "auto", onpointerdown }, label);
    }));
  }
}
