// Shows the page for the address, and follows links without a reload.
import { unanswered, withQuery } from './api.js';
import { h } from './dom.js';
import { empty, failure } from './states.js';

const base = '/dashboard';
const routes = [];
let main;
let leaving = new AbortController();

/** The address of a page: href('jobs', 7). Each part is escaped. */
export const href = (...parts) => [base, ...parts.map(encodeURIComponent)].join('/');

/**
 * Serves a pattern such as 'jobs/:id' or 'plugins/*'. The first that fits wins. load returns a module whose
 * default export is called with {root, params, query, signal}; the signal ends when the page is left.
 */
export function addRoute(pattern, load) {
  routes.push({ parts: pattern.split('/').filter(Boolean), load });
}

/** The address's parts below /dashboard. */
export function here() {
  const decode = (part) => { try { return decodeURIComponent(part); } catch { return part; } };
  return location.pathname.slice(base.length).split('/').filter(Boolean).map(decode);
}

function match({ parts }, path) {
  const params = {};
  for (const [i, part] of parts.entries()) {
    if (part === '*') return { ...params, rest: path.slice(i).join('/') };
    if (part.startsWith(':') && i < path.length) params[part.slice(1)] = path[i];
    else if (part !== path[i]) return undefined;
  }
  return parts.length === path.length ? params : undefined;
}

export function navigate(address) {
  history.pushState(null, '', address);
  scrollTo(0, 0);
  turn();
}

/** Shows another page, and has the keyboard go on from there. */
const turn = () => show().then(() => main.contains(document.activeElement) || main.focus({ preventScroll: true }));

/** Keeps a page's filters in its address, without showing it anew. An empty value removes one. */
export function setQuery(changes) {
  history.replaceState(null, '', withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes }));
}

export const setTitle = (title) => { document.title = `${title} · Aloft`; };

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const root = h('div', { class: 'page' });
  const path = here();
  const route = routes.find((r) => match(r, path));
  main.replaceChildren(root);
  dispatchEvent(new Event('aloft:navigated'));
  if (!route) {
    setTitle('Not found');
    root.append(empty('There is no such page', 'Check the address, or begin at the jobs.', h('a', { class: 'button', href: href('jobs') }, 'Jobs')));
    return;
  }
  try {
    const module = await route.load().catch((error) => { throw error instanceof SyntaxError || !/fetch|import/i.test(error.message) ? error : unanswered(); });
    if (!signal.aborted) await module.default({ root, signal, params: match(route, path), query: new URLSearchParams(location.search) });
  } catch (error) {
    if (signal.aborted) return;
    root.replaceChildren(failure(error, () => location.reload()));
    if (error.status === undefined) reportError(error);
  }
}

export function startRouter(element) {
  main = element;
  addEventListener('popstate', turn);
  addEventListener('click', (event) => {
    const link = event.target.closest('a[href]');
    const plain = !(event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!link || !plain || link.hasAttribute('target') || link.hasAttribute('download')) return;
    const url = new URL(link.getAttribute('href'), location.href);
    if (url.origin !== location.origin || !`${url.pathname}/`.startsWith(`${base}/`)) return;
    event.preventDefault();
    navigate(url);
  });
  return show();
}
