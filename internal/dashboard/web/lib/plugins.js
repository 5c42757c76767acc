// Loads the plugins' scripts, and gives them SkyPilot's dashboard API. docs/plugins.md describes it.
import { get, keyed, post, sessionKey } from './api.js';
import { h } from './dom.js';
import { href, navigate } from './router.js';
import { me } from './session.js';
import { setNotice, setPluginLinks } from './shell.js';

const patienceSeconds = 10;
const links = new Map();
const components = new Map();
const slots = { 'page.top': h('div', { class: 'slot stack' }), 'page.bottom': h('div', { class: 'slot stack' }) };

/** The rows of /api/plugins, each with the problem that it has had, if any; their pages by id; and whether all have loaded. */
export const plugins = { list: [], routes: new Map(), loaded: false };

const changed = () => dispatchEvent(new Event('aloft:plugins'));

/** The plugin whose script a stack trace or an address names. A script may register at any time, so only that tells who did. */
const pluginIn = (trace) => plugins.list.find(({ js_extension_path: path }) => path && String(trace).includes(path));

const noticeOf = (plugin) => `plugin ${plugin?.name}`;

/** Says above every page what is wrong with a plugin, until that is dismissed. */
export function blame(plugin, error) {
  const name = noticeOf(plugin);
  const problem = String(error?.message ?? error).replaceAll(sessionKey(), '…');
  if (plugin) plugin.problem = problem;
  setNotice(name, h('div', { class: 'plugin-problem' },
    h('span', null, `${plugin ? `The plugin ${plugin.name}` : 'A plugin'} has a problem: ${problem.replace(/\.$/, '')}. The rest of the dashboard works. Tell whoever keeps the plugin.`),
    h('button', { class: 'small', onclick: () => setNotice(name) }, 'Dismiss')));
  changed();
}

/** Makes a register… function, which returns the id, or null after saying what is wrong. needs has each field's type. */
const registrar = (name, needs, keep) => (given) => {
  const plugin = pluginIn(new Error().stack);
  try {
    for (const [field, type] of Object.entries({ id: 'string', ...needs })) {
      if (!given?.[field] || typeof given[field] !== type) throw new Error(`needs ${field}, a ${type}`);
    }
    keep({ ...given, plugin });
    return given.id;
  } catch (error) {
    blame(plugin, `${name} ${error.message}`);
    return null;
  }
};

const inOrder = (entries, usual) => [...entries.values()].sort((a, b) => (a.order ?? usual) - (b.order ?? usual) || plugins.list.indexOf(a.plugin) - plugins.list.indexOf(b.plugin));

/** A path without /dashboard before it, and with no slash at either end. */
const local = (path) => path.replace(/^\/?dashboard(?=\/|$)/, '').replace(/^\/+|\/+$/g, '');

function keepLink({ id, label, href: address, group, order, target, plugin }) {
  const outside = /^(https?:)?\/\//i.test(address);
  if (!outside && /^\s*[a-z][a-z0-9+.-]*:/i.test(address)) throw new Error('takes as href a path, or an http or https address');
  const where = outside ? { href: address, icon: 'external' } : { path: local(address) };
  links.set(id, { label, order, plugin, group: String(group ?? 'Plugins'), target: target === '_blank' ? target : undefined, ...where });
  setPluginLinks(inOrder(links, 0));
}

function keepRoute(route) {
  const path = `/${local(route.path)}`;
  if (!path.startsWith('/plugins/')) throw new Error('takes a path below /plugins/');
  plugins.routes.set(route.id, { ...route, path });
  changed();
}

function keepComponent(entry) {
  if (!Object.hasOwn(slots, entry.slot)) throw new Error(`names the slot ${entry.slot}, and there are only ${Object.keys(slots).join(' and ')}`);
  components.set(entry.id, entry);
  drawSlots();
}

function drawSlots() {
  for (const slot of Object.values(slots)) slot.replaceChildren();
  for (const { id, slot, component, conditions, plugin } of inOrder(components, 100)) {
    try {
      if (conditions?.pages && !conditions.pages.some((page) => location.pathname.includes(page))) continue;
      const content = component({ path: `/${local(location.pathname)}` }) ?? '';
      if (!(content instanceof Node) && typeof content !== 'string') throw new Error(`the component ${id} must return an element or text`);
      if (content) slots[slot].append(h('div', null, content));
    } catch (error) {
      components.delete(id);
      blame(plugin, error);
    }
  }
}

const api = Object.freeze({
  registerTopNavLink: registrar('registerTopNavLink', { label: 'string', href: 'string' }, keepLink),
  registerRoute: registrar('registerRoute', { path: 'string', mount: 'function' }, keepRoute),
  registerComponent: registrar('registerComponent', { slot: 'string', component: 'function' }, keepComponent),
  getContext: () => ({
    basePath: href(), apiEndpoint: '', navigate: (path) => navigate(`${href()}/${local(path)}`),
    user: { id: me.id, name: me.name, role: me.role }, h, get, post, keyed,
  }),
});

/** Scripts written for SkyPilot expect a plain fetch to be signed in. */
function signFetches() {
  const plain = fetch;
  window.fetch = async (...args) => {
    const request = new Request(...args);
    if (new URL(request.url).origin === location.origin) request.headers.set('X-Aloft-Session-Key', sessionKey());
    return plain(request);
  };
}

/** What a plugin throws later, from a timer or a promise, is said too. */
function catchStrays() {
  const caught = (event, trace, error) => {
    if (!pluginIn(trace)) return;
    event.preventDefault();
    blame(pluginIn(trace), error);
  };
  addEventListener('error', (event) => caught(event, event.error?.stack ?? event.filename, event.error ?? event.message));
  addEventListener('unhandledrejection', (event) => caught(event, event.reason?.stack, event.reason));
}

const announce = () => dispatchEvent(new CustomEvent('skydashboard:plugins-ready', { detail: api }));

/** Resolves when a plugin's script has run, has failed, or is late. A late one may still come. */
const run = (plugin) => new Promise((resolve) => {
  const late = `its script has not loaded after ${patienceSeconds} s`;
  const timer = setTimeout(() => resolve(blame(plugin, late)), patienceSeconds * 1000);
  import(keyed(plugin.js_extension_path)).then(() => {
    if (plugin.problem === late) {
      delete plugin.problem;
      setNotice(noticeOf(plugin));
      changed();
    }
    if (plugins.loaded) announce(); // it has missed that
  }, (error) => blame(plugin, error)).finally(() => resolve(clearTimeout(timer)));
});

/** Runs the scripts side by side. No page waits for it but a plugin's own. */
export async function loadPlugins(main) {
  window.SkyDashboardPluginAPI = api;
  try {
    plugins.list = (await get('/api/plugins')).plugins;
  } catch (error) {
    setNotice('plugins', `The plugins could not be listed, so their pages are missing. Reload the page to try again. ${error.message}`);
  }
  const scripted = plugins.list.filter((plugin) => plugin.js_extension_path);
  if (scripted.length) {
    main.before(slots['page.top']);
    main.after(slots['page.bottom']);
    addEventListener('aloft:navigated', drawSlots);
    signFetches();
    catchStrays();
  }
  await Promise.all(scripted.map(run));
  announce();
  plugins.loaded = true;
  changed();
}
