// Views describe elements, and show() changes only what differs, so focus and selection outlast a refresh.
// A string is always a text node: nothing here can turn it into markup.

// h("td.number", {title: "…"}, children…). Attributes that begin with -- are CSS variables.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const first = children[0];
  const attributes = first?.constructor === Object && !first.tag ? children.shift() : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || undefined;
  return { tag: tag || "div", attributes, children };
}

const absent = (value) => value === undefined || value === null || value === false;
const shown = new WeakMap();

export function show(parent, ...children) {
  let node = parent.firstChild;
  for (const child of children.flat(Infinity)) {
    // What is absent keeps its place, so that its coming disturbs no later sibling.
    const text = child?.tag ? null : absent(child) ? "" : String(child);
    if (node?.nodeName !== (text === null ? child.tag.toUpperCase() : "#text")) {
      const made = text === null ? document.createElement(child.tag) : document.createTextNode("");
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (text === null) {
      update(node, child);
    } else if (node.data !== text) {
      node.data = text;
    }
    node = node.nextSibling;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

function update(element, { attributes, children }) {
  const before = shown.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith("--")) {
      element.style.setProperty(name, absent(value) ? "" : value);
    } else if (name === "value") {
      if (element !== document.activeElement) element.value = value ?? "";
    } else if (absent(value)) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value);
    }
  }
  shown.set(element, attributes);
  show(element, children);
}
