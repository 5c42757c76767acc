// Who did what, and who was refused, for admins.
import { get } from '../lib/api.js';
import { dialog } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { moment, now } from '../lib/format.js';
import { searchBox, select } from '../lib/forms.js';
import { live } from '../lib/live.js';
import { href, setQuery } from '../lib/router.js';
import { me } from '../lib/session.js';
import { empty, forbidden } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { badge, card, facts, pageHead } from '../lib/ui.js';

const pageSize = 50;
const families = ['cluster', 'dashboard', 'debug', 'host-key', 'job', 'plugin', 'pool', 'read', 'request', 'site', 'temporal', 'token', 'user', 'volume', 'workspace'];
const periods = [['', 'Any time'], [1, 'Last hour'], [24, 'Last day'], [168, 'Last 7 days'], [720, 'Last 30 days']];

const short = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });

const outcome = (entry) => badge(entry.outcome, entry.outcome === 'failed' ? 'warn' : undefined);

const details = (entry) => dialog({ title: `Entry ${entry.id}: ${entry.action}`, wide: true }, h('div', { class: 'audit-entry stack' }, facts([
  ['Time', moment(entry.time)], ['Outcome', outcome(entry)], ['User', entry.user_name], ['Role', entry.role],
  ['Credential', entry.credential], ['Address', entry.address], ['User id', entry.user_id], ['Request', entry.request_id],
]), (entry.object || entry.detail) && h('div', { class: 'texts' }, facts([['Object', entry.object], ['Detail', entry.detail]]))));

const columns = [
  { label: 'Time', cell: (e) => h('button', { class: 'plain', title: 'Show all of this entry', onclick: () => details(e) }, short.format(e.time * 1000)) },
  { label: 'User', cell: (e) => h('span', { class: ['clipped', !e.user_name && 'muted'], title: e.user_name }, e.user_name || 'Unknown') },
  { label: 'Action', cell: (e) => [h('code', null, e.action), e.outcome !== 'accepted' && h('span', { class: 'narrow' }, outcome(e))] },
  { label: 'Outcome', class: 'wide', cell: (e) => (e.outcome === 'accepted' ? h('span', { class: 'muted' }, 'Accepted') : outcome(e)) },
  { label: 'Object and detail', class: 'grow wide', cell: (e) => h('span', { title: `${e.object}\n${e.detail}`.trim() }, e.object, e.object && ' ', h('span', { class: 'muted' }, e.detail)) },
  { label: 'Address', class: 'wide', cell: (e) => h('span', { class: 'muted' }, e.address) },
];

export default function auditPage({ root, signal, query }) {
  const title = 'Audit log';
  if (!me.isAdmin) {
    root.append(pageHead({ title }), forbidden());
    return;
  }
  const only = Object.fromEntries(['object', 'user', 'action', 'outcome', 'hours'].map((name) => [name, query.get(name) ?? '']));
  // For each later page, the id that it begins below. New entries therefore move only the first.
  const starts = [];
  const filter = (name) => (value) => {
    only[name] = value;
    setQuery(only);
    starts.length = 0;
    view.refresh();
  };
  const load = async (mine) => {
    const { hours, ...rest } = only;
    const since = hours > 0 ? Math.max(Math.floor(now() - hours * 3600), 0) : undefined;
    return { page: starts.length + 1, entries: await get('/audit', { ...rest, since, before: starts.at(-1), limit: pageSize + 1 }, { signal: mine }) };
  };
  const draw = ({ page, entries }) => {
    const rows = entries.slice(0, pageSize);
    if (!rows.length && Object.values(only).some(Boolean)) {
      return card({}, empty('No entry matches', 'A user’s name must be whole. Widen the filters, or clear them.', h('a', { class: 'button', href: href('audit') }, 'Clear the filters')));
    }
    if (!rows.length && page === 1) return card({}, empty('Nothing is recorded yet', 'Every change and every refusal will be listed here.'));
    const go = (to) => {
      starts.length = Math.min(page, to) - 1;
      if (to > page) starts.push(rows.at(-1).id);
      view.refresh();
    };
    return card({ flush: true, class: 'audit' }, table({ label: title, columns, rows, key: (e) => e.id }),
      pager({ page, size: pageSize, shown: rows.length, more: entries.length > pageSize, go }));
  };
  const view = live({ signal, load, draw, every: ({ page }) => (page === 1 ? 10_000 : Infinity) });
  const choose = (label, name, options) => select({ 'aria-label': label, onchange: ({ target }) => filter(name)(target.value) }, options, only[name]);
  root.append(
    pageHead({ title, about: 'Every change and every refusal, newest first.' }),
    h('div', { class: 'toolbar audit-filters' },
      searchBox('Search the objects', only.object, filter('object')),
      searchBox('User', only.user, filter('user')),
      choose('Action', 'action', [['', 'Every action'], ...new Set([...families, only.action].filter(Boolean))]),
      choose('Outcome', 'outcome', [['', 'Every outcome'], ['accepted', 'Accepted'], ['denied', 'Denied'], ['failed', 'Failed']]),
      choose('Period', 'hours', periods)),
    view.element);
}
