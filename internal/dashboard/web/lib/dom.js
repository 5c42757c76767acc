// Builds and updates elements. A string given here is always text, never markup.

const handlers = new WeakMap(); // element → the names of its on… properties

function fill(element, props, children) {
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === undefined || value === null || (value === false && !name.startsWith('aria-'))) continue;
    if (name.startsWith('on')) {
      element[name] = value;
      handlers.set(element, [...(handlers.get(element) ?? []), name]);
    } else if (name === 'style') {
      // The CSP forbids the attribute, and allows this.
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (name === 'class') {
      element.setAttribute(name, [value].flat().filter(Boolean).join(' '));
    } else {
      element.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : value);
    }
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

const nodes = (children) => children.flat(Infinity)
  .filter((child) => child !== undefined && child !== null && child !== false && child !== '')
  .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

/**
 * h('a', {class: ['button', main && 'primary'], href, onclick, style: {width: '40%'}}, 'text', [more]).
 * Children may nest; null, false and '' are left out.
 */
export const h = (tag, props, ...children) => fill(document.createElement(tag), props, children);

/** Like h, for SVG. */
export const svg = (tag, props, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), props, children);

/**
 * Makes a parent's children look like the given ones, but keeps the elements that are there, and so the
 * focus, a selection and a scroll position. A handler must therefore use event.currentTarget, and not the
 * element that it was made with. Elements whose data-key differs are replaced instead. Keep what has state
 * of its own, such as an input or a log, outside of what is patched.
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, i) => {
    const now = parent.childNodes[i];
    if (!now) parent.append(next);
    else if (now.nodeName !== next.nodeName || now.dataset?.key !== next.dataset?.key) now.replaceWith(next);
    else if (now !== next) update(now, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(now, next) {
  if (now instanceof Text) {
    if (now.data !== next.data) now.data = next.data;
    return;
  }
  const opened = (name) => name === 'open' && now instanceof HTMLDetailsElement; // the reader's choice
  for (const name of now.getAttributeNames()) {
    if (!next.hasAttribute(name) && !opened(name)) now.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (now.getAttribute(name) === value || opened(name)) continue;
    if (name === 'style') now.style.cssText = value;
    else now.setAttribute(name, value);
  }
  for (const name of [...(handlers.get(now) ?? []), ...(handlers.get(next) ?? [])]) now[name] = next[name];
  handlers.set(now, handlers.get(next));
  patch(now, [...next.childNodes]);
}
