// What the server sends. Places are in device pixels from the centre, with y up. See rendering.py and pen.py.

/**
 * @typedef {Record<string, string>} Words
 * @typedef {[number, number]} Point
 * @typedef {{left: number, bottom: number, right: number, top: number}} Box
 * @typedef {{hz: number, amplitude: number, seconds: number}} Tone
 * @typedef {{key: string, label: string}} Button
 *
 * @typedef {{shape: "film", box: Box, count: number, dither: boolean, packed: string, levels: Uint8Array,
 *   image: ImageData}} Film
 * @typedef {{shape: "label", text: string, centre: Point, height: number, wrap: number}} Label
 * @typedef {Film | Label
 *   | {shape: "rectangle", size: Point, centre: Point, fill?: number[]}
 *   | {shape: "circle", radius: number, centre: Point, fill?: number[]}
 *   | {shape: "stroke", points: Point[]}} Part
 *
 * @typedef {{name: string, frames: number, parts: Part[], boxes: Box[], asks: string, watched: boolean,
 *   exact: boolean}} Scene
 * @typedef {{name: string, device: string, keys: string[], opens: string, timed_from: string, response_s: number,
 *   buttons: Button[]}} Question
 * @typedef {{kind: "trial", number: number, attempt: number, scenes: Scene[], questions: Question[]}} Trial
 * @typedef {{kind: "wait" | "offer", parts: Part[], keys: string[], buttons: Button[], key?: string}} Wait
 * @typedef {Trial | Wait
 *   | {kind: "hold", parts: Part[], frames: number, tone?: Tone}
 *   | {kind: "interval", seconds: number}
 *   | {kind: "end", text: string}} Show
 *
 * @typedef {{background: number[], ink: number[], keys: string[]}} Look
 * @typedef {{session: number, sitting: number, look: Look, progress: number, shows: Show[]}} Reply
 */

export {};
