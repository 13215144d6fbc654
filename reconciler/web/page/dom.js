// Elements are made here and nowhere else. A string only ever becomes a text node
// or an attribute's value, so nothing that a host or a file says can become markup.

// h makes an element, as in h("td.name", {title: "…"}, children). What is false, null or undefined is left out.
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries({ ...attributes, class: [...classes, attributes?.class].filter(Boolean).join(" ") || null })) {
    if (present(value)) set(element, name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value !== false && value !== null && value !== undefined;

function set(element, name, value) {
  // The content policy refuses a style attribute, and allows this.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

export const byId = (id) => document.getElementById(id);

// show makes an element's children like the given ones, and touches only what differs.
// So the focus, a selection and an open <details> last through an update.
export function show(element, ...children) {
  patchChildren(element, h("div", null, children));
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(element, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const child of [...element.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let next = element.firstChild;
  for (const node of wanted) {
    const alike = next && !keyOf(next) && next.nodeName === node.nodeName ? next : null;
    const kept = keyOf(node) ? keyed.get(keyOf(node)) : alike;
    if (kept) patch(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else element.insertBefore(kept ?? node, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) set(node, name, value);
  }
  patchChildren(node, model);
}
