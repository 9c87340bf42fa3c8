// The feedback tones.

const RAMP_S = 0.01;

/** @type {AudioContext | undefined} */
let audio;

/** Allow sound. Browsers do so only after a click or a key. */
export function wake() {
  audio ??= new AudioContext({ latencyHint: "interactive" });
  audio.resume();
  return audio;
}

/** @param {import("./types.js").Tone} tone */
export function play({ hz, amplitude, seconds }) {
  const context = wake();
  const start = context.currentTime;
  const sine = new OscillatorNode(context, { frequency: hz });
  const volume = new GainNode(context, { gain: 0 });
  sine.connect(volume).connect(context.destination);
  const { gain } = volume;
  gain.setValueAtTime(0, start).linearRampToValueAtTime(amplitude, start + RAMP_S);
  gain.setValueAtTime(amplitude, start + Math.max(seconds - RAMP_S, RAMP_S)).linearRampToValueAtTime(
    0,
    start + seconds,
  );
  sine.start(start);
  sine.stop(start + seconds);
}
