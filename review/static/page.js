// The page's elements and notices. Text only ever enters the page as text.

export const byId = (/** @type {string} */ id) => /** @type {Part} */ (document.getElementById(id));

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Sets the text of each element, by id. @param {Record<string, string>} texts */
export function write(texts) {
  for (const [id, text] of Object.entries(texts)) {
    if (byId(id).textContent !== text) byId(id).textContent = text;
  }
}

/** Leaves a menu alone unless it changes, since it may be open.
 * @param {Element & {value: string}} menu @param {string[][]} options Texts, with their values.
 * @param {string} chosen */
export function offer(menu, options, chosen) {
  const made = options.map(([text, value]) => new Option(text, value));
  const isSame = made.length === menu.children.length &&
    made.every((o, n) => o.isEqualNode(menu.children[n]));
  if (!isSame) menu.replaceChildren(...made);
  if (menu.value !== chosen) menu.value = chosen;
}

/** @param {string} id @param {Record<string, string>} facts */
export function listFacts(id, facts) {
  const items = Object.entries(facts).map(([name, value]) =>
    element("li", {}, `${name} `, element("b", {}, value))
  );
  byId(id).replaceChildren(...items);
}

export const percent = (/** @type {number} */ share) => `${(100 * share).toFixed(1)}%`;

export const counted = (/** @type {number} */ count, /** @type {string} */ thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

export const isTyping = () => Boolean(document.activeElement?.matches("textarea, input:not([type=range])"));

/** @type {Map<string, {message: string, box: HTMLElement}>} */
const notices = new Map();

/** A topic has one notice at a time. Without a message, its cause has passed. @param {string} topic */
export function notify(topic, message = "") {
  if (notices.get(topic)?.message === message) return;
  notices.get(topic)?.box.remove();
  const close = element("button", { onclick: () => box.remove() }, "Dismiss");
  const box = element("p", {}, element("span", {}, message), close);
  notices.set(topic, { message, box });
  if (message) byId("problems").append(box);
}

// The page's end can always be scrolled clear of the notices.
new ResizeObserver(() => {
  document.body.style.paddingBottom = `${byId("problems").offsetHeight}px`;
}).observe(byId("problems"));
