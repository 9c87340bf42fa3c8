// Draws the parts of a scene. A picture's pixels go onto the canvas as the server made them.

import { element, paragraph } from "./cards.js";
import { opaqueContext } from "./viewport.js";

/** @import { Film, Label, Look, Part, Point } from "./types.js" */

const OPAQUE = 0xff000000;
const RED_GREEN_AND_BLUE = 0x010101;
const MARGIN_PX = 10;

/** @param {number[]} rgb */
function css(rgb) {
  return `rgb(${rgb.join(" ")})`;
}

/** Decompress a film into grey levels before it is shown, which undoes `_packed` in pen.py. @param {Film} film */
export async function unpack(film) {
  const text = atob(film.packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const content = new Uint8Array(await new Response(stream).arrayBuffer());
  const image = new ImageData(film.box.right - film.box.left, film.box.top - film.box.bottom);
  const size = image.width * image.height;
  for (let start = 0; start < size * (film.dither ? 1 : film.count); start += size) {
    for (let index = start + 1; index < start + size; index++) content[index] += content[index - 1];
  }
  const levels = film.dither ? new Uint8Array(size * film.count) : content;
  for (let index = 0; film.dither && index < levels.length; index++) {
    levels[index] = content[index % size] + ((content[size + (index >> 3)] >> (index & 7)) & 1);
  }
  Object.assign(film, { levels, image });
}

/** @param {Part} part */
function moves(part) {
  return part.shape === "film" && part.count > 1;
}

export class Stage {
  #context;
  #look;
  #width;
  #height;
  /** @type {Part[] | null} */
  #shown = null;
  #labels = "";

  /** @param {number[]} size in device pixels @param {Look} look */
  constructor([width, height], look) {
    this.#context = opaqueContext(/** @type {HTMLCanvasElement} */ (element("canvas")), width, height);
    this.#look = look;
    this.#width = width;
    this.#height = height;
    Object.assign(element("stage").style, { background: css(look.background), color: css(look.ink) });
    element("labels").replaceChildren();
    this.draw([], 0);
  }

  /** Return where a pointer is. @param {PointerEvent} event @returns {Point} */
  placeOf(event) {
    return [event.clientX * devicePixelRatio - this.#width / 2, this.#height / 2 - event.clientY * devicePixelRatio];
  }

  /** @param {Point} point @returns {Point} */
  #onCanvas([x, y]) {
    return [this.#width / 2 + x, this.#height / 2 - y];
  }

  /** Draw one frame of a scene. After a film's last frame, its frames repeat. @param {Part[]} parts */
  draw(parts, frame = 0) {
    if (parts === this.#shown && !parts.some(moves)) return;
    this.#shown = parts;
    this.#context.fillStyle = css(this.#look.background);
    this.#context.fillRect(0, 0, this.#width, this.#height);
    for (const part of parts) {
      if (part.shape === "film") this.#drawFilm(part, frame);
      else if (part.shape !== "label") this.#drawShape(part);
    }
    this.#write(parts.filter((part) => part.shape === "label"));
  }

  /** @param {Film} film @param {number} frame */
  #drawFilm({ box, levels, image }, frame) {
    const pixels = new Uint32Array(image.data.buffer);
    const start = (frame * pixels.length) % levels.length;
    for (let index = 0; index < pixels.length; index++) {
      pixels[index] = OPAQUE | (RED_GREEN_AND_BLUE * levels[start + index]);
    }
    this.#context.putImageData(image, ...this.#onCanvas([box.left, box.top]));
  }

  /** @param {Exclude<Part, Film | Label>} part */
  #drawShape(part) {
    const context = this.#context;
    context.beginPath();
    if (part.shape === "stroke") {
      for (const point of part.points) context.lineTo(...this.#onCanvas(point));
    } else if (part.shape === "circle") {
      context.arc(...this.#onCanvas(part.centre), part.radius, 0, 2 * Math.PI);
    } else {
      const [x, y] = this.#onCanvas(part.centre);
      context.rect(x - part.size[0] / 2, y - part.size[1] / 2, ...part.size);
    }
    if (part.shape !== "stroke" && part.fill) {
      context.fillStyle = css(part.fill);
      context.fill();
    } else {
      context.strokeStyle = css(this.#look.ink);
      context.lineWidth = (part.shape === "stroke" ? 3 : 1.5) * devicePixelRatio;
      context.stroke();
    }
  }

  /** Show texts as HTML elements, so that the browser shapes and wraps any writing system. @param {Label[]} labels */
  #write(labels) {
    if (JSON.stringify(labels) === this.#labels) return;
    this.#labels = JSON.stringify(labels);
    element("labels").replaceChildren();
    for (const label of labels) {
      const [x, y] = this.#onCanvas(label.centre).map((px) => px / devicePixelRatio);
      const words = paragraph(label.text);
      Object.assign(words.style, { left: `${x}px`, top: `${y}px`, maxWidth: `${label.wrap / devicePixelRatio}px` });
      element("labels").append(words);
      const room = 2 * (Math.min(y, this.#height / devicePixelRatio - y) - MARGIN_PX);
      let size = label.height / devicePixelRatio;
      do words.style.fontSize = `${size}px`; while (words.offsetHeight > room && (size *= 0.93) > 9);
    }
  }
}
