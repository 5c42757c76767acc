// Every place where tasks can run, with its health and what it has free.
import { get } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { searchBox, select } from '../lib/forms.js';
import { live } from '../lib/live.js';
import { followInDialog } from '../lib/request.js';
import { href, navigate, setQuery } from '../lib/router.js';
import { me } from '../lib/session.js';
import { empty, prose } from '../lib/states.js';
import { card, pageHead } from '../lib/ui.js';
import { chooseWorkspace, within } from '../lib/workspace.js';
import { askable, poolCard, siteCard } from './infra/cards.js';
import { fromHost, groups } from './infra/nodes.js';
import { legend, nodeTip } from './infra/picture.js';
import { addPoolButton } from './infra/pools.js';
import { surveys } from './infra/surveys.js';

const order = ['slurm', 'kubernetes', 'ssh', 'local'];

/** Reads only the server's records. */
async function load(workspace, signal) {
  const options = { signal, headers: within(workspace) };
  const [checked, logins, { pools, warnings }] = await Promise.all(['/sites', '/logins', '/ssh_node_pools/hosts'].map((path) => get(path, { workspace }, options)));
  const unseen = logins.filter((login) => !checked.some((site) => site.infra === login.infra)).map(({ infra, site }) => ({ infra, name: site, unchecked: true }));
  const all = [...checked, ...unseen].map((site) => ({ ...site, kind: site.infra.split('/')[0], login: logins.find((login) => login.infra === site.infra) }));
  return {
    pools, warnings,
    sites: all.filter((site) => (site.kind === 'local' ? me.isAdmin : site.name && site.kind !== 'ssh')),
    // A row without a name says why its kind has no site.
    absent: all.filter((site) => !site.name && site.kind !== 'local' && site.kind !== 'ssh' && !all.some((other) => other.name && other.kind === site.kind)),
  };
}

/** The GPUs of all the sites that have answered, by model. */
function totals({ sites, pools }, view) {
  const nodes = [...sites.filter(askable).flatMap((site) => view.surveys.of(site.infra).nodes ?? []), ...pools.flatMap((pool) => pool.hosts.map(fromHost))];
  const models = groups(nodes.filter((node) => node.gpus.every((g) => g.free !== undefined))).filter((group) => group.model);
  return models.length > 0 && h('dl', { class: 'gpu-totals', 'data-key': 'totals', 'aria-label': 'Free GPUs' }, models.map(({ model, free, total }) => h('div', { class: 'card' },
    h('dt', null, model), h('dd', null, h('strong', null, number(free)), h('span', { class: 'muted' }, ` of ${number(total)} free`)))));
}

function draw(data, view) {
  const { sites, pools, warnings, absent } = data;
  const cards = [...sites.map((site) => [site.kind, siteCard(site, view)]), ...pools.map((pool) => ['ssh', poolCard(pool, view)])]
    .sort(([a], [b]) => order.indexOf(a) - order.indexOf(b)).map(([, element]) => element).filter(Boolean);
  const advice = me.isAdmin ? "Add a pool of SSH machines, or name a site in the server's `~/.slurm/config` or kubeconfig and check again."
    : 'Ask an admin to add a Slurm site, a Kubernetes context or a node pool, or to allow one in this workspace.';
  return [
    h('div', { class: 'stack overview' }, warnings.map((warning) => h('p', { class: 'notice warn' }, prose(warning))), totals(data, view)),
    cards,
    cards.length === 0 && card({}, view.filter ? empty('Nothing matches', 'Search for part of the name of a site, a node, a partition or a GPU.') : empty('There is nowhere to run yet', advice)),
    me.isAdmin && !view.filter && absent.length > 0 && card({ title: 'Not set up', 'data-key': 'absent' },
      h('dl', { class: 'absent' }, absent.map((site) => [h('dt', null, site.kind), h('dd', { class: 'muted' }, prose(site.detail))]))),
  ];
}

export default async function show({ root, query, signal }) {
  const head = h('div', null, pageHead({ title: 'Infrastructure' }));
  root.classList.add('infra');
  root.append(head);
  const { workspace, names } = await chooseWorkspace(query.get('workspace'), signal);
  let data;
  const view = {
    filter: query.get('q') ?? '',
    lists: new Map(), // infra → the page of its list
    redraw: () => data && patch(body.element.lastChild, draw(data, view)),
    refresh: () => body.refresh(),
    surveys: surveys({ workspace, signal, changed: () => view.redraw() }),
    async check(kind) {
      await followInDialog({ title: `Checking ${kind ?? 'the sites'}`, path: '/check', body: { clouds: kind && [kind], workspace }, stay: true });
      await view.refresh();
      askAgain((site) => !kind || site.kind === kind);
    },
  };
  const askAgain = (wanted) => data?.sites.filter(askable).filter(wanted).forEach((site) => view.surveys.ask(site.infra, true));
  const body = live({
    signal, every: 4000,
    load: (mine) => load(workspace, mine),
    draw: (loaded) => {
      data = loaded;
      for (const site of data.sites.filter(askable)) view.surveys.ask(site.infra);
      return draw(data, view);
    },
  });
  addEventListener('aloft:login', async ({ detail }) => {
    await view.refresh();
    if (data?.sites.some((site) => site.infra === detail && !site.enabled)) view.check('slurm'); // what kept it from use may be mended
    else askAgain((site) => site.infra === detail);
  }, { signal });

  patch(head, pageHead({
    title: 'Infrastructure',
    actions: [me.canAct && h('button', { onclick: () => view.check() }, 'Check all'), me.isAdmin && addPoolButton(view.refresh)],
  }));
  root.append(
    h('div', { class: 'toolbar' },
      searchBox('Find a site, node, partition or GPU', view.filter, (text) => {
        view.filter = text;
        setQuery({ q: text });
        view.redraw();
      }),
      names.length > 1 && select({ 'aria-label': 'Workspace', onchange: ({ target }) => navigate(`${href('infra')}?${new URLSearchParams({ workspace: target.value })}`) }, names, workspace),
      h('span', { class: 'spacer' }), legend()),
    body.element, nodeTip(body.element));
}
