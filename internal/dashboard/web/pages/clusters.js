// The clusters that exist.
import { post } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { ago, words } from '../lib/format.js';
import { searchBox, select } from '../lib/forms.js';
import { live } from '../lib/live.js';
import { href, setQuery } from '../lib/router.js';
import { mayRead, me } from '../lib/session.js';
import { empty } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { badge, card, choices, pageHead, toneOf } from '../lib/ui.js';
import { autostopOf, sizeOf } from './cluster/words.js';

const size = 50;
const launch = `${href('launch')}?as=cluster`;
const statuses = ['UP', 'INIT', 'STOPPED'];
const searched = ['name', 'pool', 'infra', 'user_name', 'workspace', 'resources_str'];

function latest(c) {
  const text = c.notice || c.last_event;
  return h('span', { class: c.notice && c.status === 'UP' ? 'warn toned' : 'muted', title: text }, text);
}

const columns = (rows, everyone) => [
  { label: 'Name', sort: 'name', clip: 'name', cell: (c) => (mayRead(c) ? h('a', { class: 'row-link', href: href('clusters', c.name) }, c.name) : h('span', { title: `Only ${c.user_name} and admins can open this cluster` }, c.name)) },
  { label: 'Status', sort: 'status', cell: (c) => badge(c.status) },
  rows.some((c) => c.pool) && { label: 'Pool', sort: 'pool', class: 'wide', clip: 'short', cell: (c) => c.pool || '–' },
  everyone && { label: 'User', sort: 'user_name', class: 'wide', clip: 'short', cell: (c) => c.user_name },
  rows.some((c) => c.workspace !== 'default') && { label: 'Workspace', sort: 'workspace', class: 'wide', clip: 'short', cell: (c) => c.workspace },
  { label: 'Infra', sort: 'infra', clip: 'short', cell: (c) => c.infra || '–' },
  { label: 'Size', class: 'wide', clip: 'name', cell: (c) => sizeOf(c) || '–' },
  { label: 'Autostop', class: 'wide', cell: (c) => h('span', { class: c.autostop < 0 && 'muted' }, autostopOf(c)) },
  { label: 'Latest', class: 'wide', clip: 'long', cell: latest },
  { label: 'Launched', sort: 'launched_at', descending: true, class: 'wide num', cell: (c) => ago(c.launched_at) },
];

function nothing(everyone) {
  if (!me.canAct) return empty('No clusters', everyone ? 'Those that people launch in your workspaces will be listed here.' : 'Choose Everyone to see those of others.');
  return empty('No clusters', 'Start one with `aloft launch -c dev task.yaml`, or paste a task file. The clusters of managed jobs are on their jobs\' pages.',
    h('a', { class: 'button primary', href: launch }, 'Launch a cluster'));
}

export default function page({ root, signal, query }) {
  const filter = { q: query.get('q') ?? '', status: query.get('status') ?? '', who: query.get('who') ?? (me.role === 'user' ? 'me' : 'all') };
  let sort = { by: 'launched_at', descending: true };
  let pageNumber = 1;
  const counts = h('div');
  const change = (changes) => {
    Object.assign(filter, changes);
    setQuery(changes);
    pageNumber = 1;
    list.refresh();
  };

  function draw(all) {
    const found = all.filter((c) => searched.some((key) => c[key].toLowerCase().includes(filter.q.toLowerCase())));
    patch(counts, choices('Status', [
      { value: '', label: 'All', count: found.length },
      ...statuses.map((value) => ({ value, label: words(value), tone: toneOf(value), count: found.filter((c) => c.status === value).length })),
    ], filter.status, (status) => change({ status })));
    const order = (a, b) => String(a[sort.by]).localeCompare(String(b[sort.by]), 'en', { numeric: true }) * (sort.descending ? -1 : 1);
    const kept = found.filter((c) => !filter.status || c.status === filter.status).sort(order);
    if (!kept.length) return card({ flush: true }, all.length ? empty('No cluster matches', 'Clear the search, or choose another status.') : nothing(filter.who === 'all'));
    pageNumber = Math.min(pageNumber, Math.ceil(kept.length / size));
    const rows = kept.slice((pageNumber - 1) * size, pageNumber * size);
    return card({ flush: true },
      table({ label: 'Clusters', columns: columns(all, filter.who === 'all'), rows, key: (c) => c.cluster_hash, sort, onsort: (next) => { sort = next; list.refresh(); } }),
      kept.length > size && pager({ page: pageNumber, size, shown: rows.length, total: kept.length, go: (to) => { pageNumber = to; list.refresh(); } }));
  }

  const list = live({ signal, draw, every: 3000, load: (signal) => post('/status', { all_users: filter.who === 'all' }, { signal }) });
  root.append(
    pageHead({ title: 'Clusters', actions: me.canAct && h('a', { class: 'button primary', href: launch }, 'Launch a cluster') }),
    h('div', { class: 'toolbar' }, counts, h('span', { class: 'spacer' }), searchBox('Search clusters', filter.q, (q) => change({ q })),
      select({ 'aria-label': 'Whose', onchange: ({ target }) => change({ who: target.value }) }, [['me', 'Mine'], ['all', 'Everyone']], filter.who)),
    list.element);
}
