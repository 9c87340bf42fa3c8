// Presents one trial, by the rules of the booth's engine.py. It knows no right answer.

import { element } from "./cards.js";

/** @import { Press } from "./inputs.js" */
/** @import { Player } from "./player.js" */
/** @import { Box, Question, Trial } from "./types.js" */

const DROPPED = 1.5; // times the usual interval between frames

/** Return the choice that a press stands for, or -1. @param {Press} press @param {Question} question */
function choiceOf({ key, place }, question, /** @type {Box[]} */ boxes) {
  if (question.device === "keys") return question.keys.indexOf(key ?? "");
  if (!place) return -1;
  const [x, y] = place;
  return boxes.findIndex((box) => box.left <= x && x < box.right && box.bottom <= y && y < box.top);
}

export class Presentation {
  #player;
  #trial;
  /** @type {Map<string, number>} by the scene, in ms */
  #onsets = new Map();
  /** @type {Map<string, {choice: number, timeMs: number}>} by the question */
  #presses = new Map();
  #dropped = 0;

  /** @param {Player} player @param {Trial} trial */
  constructor(player, trial) {
    this.#player = player;
    this.#trial = trial;
  }

  /** Show the scenes, take the answers, and return what the server is told. */
  async present() {
    this.#player.inputs.read();
    const aborted = await this.#untilAnswered();
    this.#player.stage.draw([]);
    const answers = this.#trial.questions.flatMap(({ name, timed_from }) => {
      const [press, fromMs] = [this.#presses.get(name), this.#onsets.get(timed_from)];
      return press && fromMs ? [[name, { choice: press.choice, time_s: (press.timeMs - fromMs) / 1000 }]] : [];
    });
    const onsets = [...this.#onsets].map(([name, timeMs]) => [name, (timeMs - this.#player.startMs) / 1000]);
    return {
      number: this.#trial.number,
      attempt: this.#trial.attempt,
      answers: Object.fromEntries(answers),
      onsets: Object.fromEntries(onsets),
      aborted,
      dropped_frames: this.#dropped,
    };
  }

  #unanswered() {
    return this.#trial.questions.find(({ name }) => !this.#presses.has(name));
  }

  /** Give each press to the first question that has none, if that is open. @param {Box[]} boxes on the screen */
  #takePresses(boxes) {
    for (const press of this.#player.inputs.read()) {
      const question = this.#unanswered();
      if (!question || press.timeMs < (this.#onsets.get(question.opens) ?? Infinity)) continue;
      const choice = choiceOf(press, question, boxes);
      if (choice >= 0) this.#presses.set(question.name, { choice, timeMs: press.timeMs });
    }
  }

  /** Return the reason to abort, if there is one. An answer never cuts a stimulus short. */
  async #untilAnswered() {
    const player = this.#player;
    let isWatched = false; // frames are counted from the first scene in which they matter
    await player.tick();
    for (const scene of this.#trial.scenes) {
      const onsetMs = player.nowMs;
      const question = this.#trial.questions.find(({ name }) => name === scene.asks);
      const isAnswered = () => this.#presses.has(scene.asks);
      // If the question is answered already, its prompt is left out, for it would only flash for one frame.
      const parts = isAnswered() ? scene.parts.filter(({ shape }) => shape !== "label") : scene.parts;
      this.#onsets.set(scene.name, onsetMs);
      element("stage").classList.toggle("pointing", player.byPointer || scene.boxes.length > 0);
      player.inputs.offer((question ?? this.#trial.questions[0]).buttons);
      isWatched ||= scene.watched;
      for (let frame = 0; frame < scene.frames; frame = Math.round((player.nowMs - onsetMs) / player.periodMs)) {
        player.stage.draw(parts, frame);
        const periods = await player.tick();
        if (player.isInterrupted) return "interrupted";
        if (isWatched && periods > DROPPED) {
          this.#dropped += Math.round(periods) - 1;
          if (scene.exact) return "dropped_frame";
        }
        this.#takePresses(scene.boxes);
        if (isAnswered()) break;
      }
      const pressedMs = this.#presses.get(scene.asks)?.timeMs ?? Infinity;
      if (question && pressedMs > onsetMs + 1000 * question.response_s) return "late";
    }
    return null;
  }
}
