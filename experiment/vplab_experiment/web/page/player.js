// Plays a sitting: what the server sends, in order, with a pause whenever the volunteer leaves the screen.

import { card, element, nextFrame, paragraph } from "./cards.js";
import { Inputs } from "./inputs.js";
import { sorted } from "./measure.js";
import { stageSize } from "./setup.js";
import { play } from "./sound.js";
import { Stage, unpack } from "./stage.js";
import { Presentation } from "./trial.js";
import { fillScreen, viewport } from "./viewport.js";

/** @import { Server } from "./api.js" */
/** @import { Setup } from "./setup.js" */
/** @import { Part, Reply, Show, Wait, Words } from "./types.js" */

const LONG_WAIT_MS = 3000; // a longer wait for the server leads to a pause, so that no trial comes as a surprise
const READING_MS = 250; // a key that comes sooner was meant for the screen before
const RATE_FRAMES = 120;

/** The measures of the screen no longer hold. */
export class ScreenChanged extends Error {}

/** @param {Show} show @returns {Part[]} */
function partsOf(show) {
  if (show.kind === "trial") return show.scenes.flatMap((scene) => scene.parts);
  return "parts" in show ? show.parts : [];
}

export class Player {
  #server;
  #words;
  #setup;
  #first;
  #listening = new AbortController();
  #hasNewRate = false;
  /** @type {number[]} */
  #periods = [];
  /** When the time between trials began: at the last answer, plus the duration of the feedback since. */
  #blankSinceMs = 0;
  startMs = performance.now();
  nowMs = this.startMs;
  isInterrupted = false;

  /** @param {Server} server @param {Words} words @param {Setup} setup @param {Reply} first */
  constructor(server, words, setup, first) {
    this.#server = server;
    this.#words = words;
    this.#setup = setup;
    this.#first = first;
    this.periodMs = setup.periodMs;
    this.byPointer = setup.byPointer;
    this.stage = new Stage(stageSize(setup), first.look);
    const placeOf = (/** @type {PointerEvent} */ event) => this.stage.placeOf(event);
    this.inputs = new Inputs({ answerKeys: first.look.keys, byPointer: setup.byPointer, placeOf }, this.#listening);
    const interrupt = () => this.isInterrupted = true;
    addEventListener("blur", interrupt, this.#listening);
    addEventListener("keydown", (event) => event.key === "Escape" && interrupt(), this.#listening);
    document.addEventListener("visibilitychange", interrupt, this.#listening);
    document.addEventListener("fullscreenchange", interrupt, this.#listening);
  }

  /** Wait for the next frame, and return how many refresh periods that took. */
  async tick() {
    const timeMs = await nextFrame();
    const periods = (timeMs - this.nowMs) / this.periodMs;
    this.nowMs = timeMs;
    if (this.#periods.push(periods) === RATE_FRAMES) {
      const usual = sorted(this.#periods.splice(0))[RATE_FRAMES / 4];
      this.#hasNewRate ||= Math.abs(usual - 1) > 0.2;
    }
    const isZoomed = (visualViewport?.scale ?? 1) !== 1;
    this.isInterrupted ||= this.#hasNewRate || isZoomed || viewport() !== this.#setup.viewport;
    return periods;
  }

  /** Play to the session's end, and return its text of goodbye. */
  async run() {
    element("card").hidden = true;
    element("stage").hidden = false;
    try {
      const { session, sitting } = this.#first;
      for (let serial = 1, reply = this.#first;; serial++) {
        await Promise.all(reply.shows.flatMap(partsOf).filter((part) => part.shape === "film").map(unpack));
        /** @type {HTMLProgressElement} */ (element("progress")).value = reply.progress;
        let said;
        for (const show of reply.shows) {
          if (show.kind === "end") return show.text;
          said = await this.#take(show);
        }
        this.#blankSinceMs = performance.now();
        reply = await this.#server.post("step", { session, sitting, serial, presented: null, ...said });
        this.isInterrupted ||= performance.now() - this.#blankSinceMs > LONG_WAIT_MS;
      }
    } finally {
      this.#listening.abort();
      element("stage").hidden = true;
    }
  }

  /** Show one thing, and return what the server is to be told of it. @param {Show} show */
  async #take(show) {
    if (show.kind === "trial") {
      await this.#attend();
      return { presented: await new Presentation(this, show).present() };
    }
    if (show.kind === "wait" || show.kind === "offer") {
      return { practise_again: await this.#wait(show) === show.key };
    }
    if (show.kind === "hold") {
      await this.#attend();
      if (show.tone) play(show.tone);
      await this.#hold(show.parts, show.frames);
      this.#blankSinceMs += show.frames * this.periodMs;
    } else if (show.kind === "interval") {
      await this.#hold([], (1000 * show.seconds - (performance.now() - this.#blankSinceMs)) / this.periodMs - 1);
    }
  }

  /** @param {Part[]} parts @param {number} frames */
  async #hold(parts, frames) {
    await this.tick();
    const onsetMs = this.nowMs;
    for (let frame = 0; frame < frames; frame = Math.round((this.nowMs - onsetMs) / this.periodMs)) {
      this.stage.draw(parts, frame);
      await this.tick();
    }
    this.stage.draw([]);
  }

  /** Show a screen until one of its keys is pressed, and return that. @param {Wait} show */
  async #wait({ parts, keys, buttons }) {
    this.inputs.offer(buttons);
    element("stage").classList.add("pointing");
    element("progress").hidden = false;
    await this.tick();
    const onsetMs = this.nowMs;
    let pressed;
    while (!pressed) {
      await this.#attend();
      this.stage.draw(parts, Math.round((this.nowMs - onsetMs) / this.periodMs));
      await this.tick();
      pressed = this.inputs.read().find(({ key, timeMs }) => keys.includes(key ?? "") && timeMs > onsetMs + READING_MS);
    }
    element("progress").hidden = true;
    this.stage.draw([]);
    return pressed.key;
  }

  /** Pause, if the volunteer has left or the screen has changed. */
  async #attend() {
    if (!this.isInterrupted) return;
    if (this.#hasNewRate) throw new ScreenChanged();
    await card([paragraph(this.#words.paused)], [this.#words.go_on]);
    await fillScreen();
    if (viewport() !== this.#setup.viewport) throw new ScreenChanged();
    element("card").hidden = true;
    this.isInterrupted = false;
    await this.#hold([], 1000 / this.periodMs);
    await this.#attend();
  }
}
