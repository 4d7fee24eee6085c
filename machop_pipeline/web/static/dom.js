// Strings become text nodes, so nothing in a record is ever read as markup.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// One alert a topic. It stays until the trouble is over or the user dismisses it.
export function warn(topic, message, dismissible = false) {
  const shown = byId(`alert-${topic}`);
  if (shown?.firstChild.textContent === message) return;
  shown?.remove();
  if (!message) return;
  const dismiss = dismissible && h("button", { onclick: () => warn(topic, null) }, "Dismiss");
  byId("alerts").append(h("p", { id: `alert-${topic}` }, h("span", message), dismiss));
}

export function searchBox(placeholder, onSearch) {
  let timer;
  const box = h("input.search", { type: "search", placeholder, ariaLabel: placeholder });
  box.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onSearch, 200);
  };
  return box;
}

export function choices(options, onChoose) {
  return h("select", { onchange: onChoose }, options.map(([value, name]) => h("option", { value }, name)));
}
