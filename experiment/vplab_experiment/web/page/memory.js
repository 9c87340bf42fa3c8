// What the browser keeps. A private window may keep nothing, which only means that more is asked again.

/** @param {"localStorage" | "sessionStorage"} store @param {string} name @returns {any} */
export function recall(store, name) {
  try {
    return JSON.parse(globalThis[store].getItem(`vplab ${location.pathname} ${name}`) ?? "null");
  } catch {
    return null;
  }
}

/** @param {"localStorage" | "sessionStorage"} store @param {string} name @param {unknown} value */
export function keep(store, name, value) {
  try {
    globalThis[store].setItem(`vplab ${location.pathname} ${name}`, JSON.stringify(value));
  } catch {
    // Nothing is kept, so the volunteer will be asked again.
  }
}
