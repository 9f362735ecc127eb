// The page's elements, and its calls to the server. Text only ever enters the page as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function complain(message) {
  const box = byId("problems");
  if ([...box.querySelectorAll("span")].some((shown) => shown.textContent === message)) return;
  const close = element("button", { onclick: () => close.parentNode.remove() }, "Dismiss");
  box.append(element("p", {}, element("span", {}, message), close));
}

export async function ask(path, options = {}) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("`histoline review` does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `Histoline failed (${response.status})`);
  return answer;
}

export function send(path, body) {
  const isFile = body instanceof Blob;
  return ask(path, {
    method: "POST",
    headers: { "X-Histoline": "1", "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  });
}
