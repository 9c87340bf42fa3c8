// The plain screens around a session. Text is always inserted as text, and never as HTML.

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {number} ms */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** @returns {Promise<number>} the time of the next frame, in ms */
export function nextFrame() {
  return new Promise(requestAnimationFrame);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text */
export function paragraph(text, className = "") {
  return make("p", { className, dir: "auto", hidden: !text }, text);
}

/** @param {string} text @param {HTMLInputElement} input */
export function labelled(text, input) {
  return make("label", { dir: "auto" }, make("span", {}, text), input);
}

/**
 * Show a card until one of its buttons is pressed. With no button, it stays.
 *
 * @param {HTMLElement[]} content
 * @param {(string | HTMLButtonElement)[]} choices
 * @returns {Promise<number>} the index of the button that was pressed
 */
export function card(content, choices = []) {
  const buttons = choices.map((choice) => typeof choice === "string" ? make("button", {}, choice) : choice);
  const form = make("form", {}, make("h1", { dir: "auto" }, document.title), ...content);
  form.append(make("div", { className: "buttons", hidden: !buttons.length }, ...buttons));
  const holder = element("card");
  holder.replaceChildren(form);
  holder.hidden = false;
  /** @type {HTMLElement | null} */ (form.querySelector("input, a, button"))?.focus({ preventScroll: true });
  holder.scrollTop = 0;
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      form.inert = true;
      resolve(Math.max(buttons.findIndex((button) => button === event.submitter), 0));
    };
  });
}
