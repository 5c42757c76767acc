// Everything below /dashboard/plugins: the page that a plugin has registered there, or else the list of plugins.
import { h } from '../lib/dom.js';
import { blame, plugins } from '../lib/plugins.js';
import { href, setTitle } from '../lib/router.js';
import { empty, loading } from '../lib/states.js';
import { table } from '../lib/table.js';
import { badge, card, pageHead } from '../lib/ui.js';

/** The longest path that is the address, or is above it, wins. */
const routeFor = (path) => [...plugins.routes.values()]
  .filter((route) => `${path}/`.startsWith(`${route.path}/`))
  .sort((a, b) => b.path.length - a.path.length)[0];

const pagesOf = (plugin) => h('div', { class: 'places' }, [...plugins.routes.values()]
  .filter((route) => route.plugin === plugin)
  .map((route) => h('a', { href: href() + route.path }, route.title ?? route.path)));

function listing() {
  const columns = [
    { label: 'Name', cell: (p) => h('strong', null, p.name) },
    { label: 'Version', class: 'wide', cell: (p) => p.version },
    { label: 'Pages', cell: pagesOf },
    { label: 'Script', cell: (p) => (p.problem ? badge('failed') : badge(p.js_extension_path ? 'loaded' : 'none', p.js_extension_path ? 'good' : 'idle')) },
    { label: 'Problem', class: 'wrap', cell: (p) => p.problem },
  ];
  return [pageHead({ title: 'Plugins' }), card({ flush: true }, plugins.list.length
    ? table({ label: 'Plugins', columns, rows: plugins.list })
    : empty('This server has no plugins', 'An admin lists them in `plugins.yaml`.'))];
}

function missing() {
  setTitle('Not found');
  return empty('No plugin has this page', 'Check the address. Its plugin may have been removed, or have failed to load.',
    h('a', { class: 'button', href: href('plugins') }, 'See the plugins'));
}

/** Shows a route until the signal ends. */
async function mount(root, route, signal) {
  const given = { container: h('div', { class: 'stack' }), route, signal };
  setTitle(route.title ?? 'Plugin');
  root.replaceChildren(given.container);
  try {
    const cleanup = await route.mount(given);
    if (!signal.aborted) await new Promise((resolve) => { signal.addEventListener('abort', resolve); });
    await (typeof cleanup === 'function' ? cleanup() : route.unmount?.(given));
  } catch (error) {
    if (signal.aborted && error?.name === 'AbortError') return;
    blame(route.plugin, error);
    given.container.replaceChildren(empty('This plugin’s page failed', 'Reload to try again. If it fails again, tell whoever keeps the plugin.'));
  }
}

export default function pluginPage({ root, signal, params }) {
  let shown;
  let leaving = new AbortController();
  const draw = () => {
    const route = routeFor(`/plugins/${params.rest}`);
    if (route && route === shown) return;
    leaving.abort();
    leaving = new AbortController();
    shown = route;
    if (route) mount(root, route, AbortSignal.any([signal, leaving.signal]));
    else if (!plugins.loaded) root.replaceChildren(loading());
    else root.replaceChildren(...(params.rest ? [missing()] : listing()));
  };
  addEventListener('aloft:plugins', draw, { signal });
  draw();
}
