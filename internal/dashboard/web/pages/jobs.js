// The list of managed jobs. The server filters, sorts, counts and pages it, and the address holds the choices.
import { get, post } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { ago, duration, number } from '../lib/format.js';
import { checkbox, searchBox } from '../lib/forms.js';
import { live } from '../lib/live.js';
import { href, navigate, setQuery } from '../lib/router.js';
import { mayRead, me } from '../lib/session.js';
import { empty } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { badge, card, pageHead } from '../lib/ui.js';
import { details, groups, progress, statusChoices, tally } from './job/statuses.js';

const size = 50;
const filters = ['status', 'name', 'user', 'workspace', 'infra', 'mine'];
const sorts = ['job_id', 'name', 'status', 'user', 'workspace', 'duration', 'recoveries'];

/** The choices in an address, with whatever makes no sense left out. */
function readState(query) {
  const state = Object.fromEntries(filters.map((name) => [name, query.get(name) ?? '']));
  const page = Number(query.get('page'));
  return {
    ...state,
    status: Object.hasOwn(groups, state.status) ? state.status : '',
    sort: sorts.includes(query.get('sort')) ? query.get('sort') : '',
    order: query.get('order') === 'asc' ? 'asc' : '',
    page: Number.isInteger(page) && page > 1 && page < 1e9 ? page : '',
  };
}

const load = (state, signal) => post('/jobs/queue/v2', {
  all_users: !state.mine, statuses: groups[state.status]?.statuses, name_match: state.name, user_match: state.mine ? '' : state.user,
  workspace_match: state.workspace, infra: state.infra, sort_by: state.sort, sort_order: state.order, fold: true, limit: size, page: state.page || 1,
}, { signal });

function name(row) {
  const title = mayRead(row) ? h('a', { class: 'row-link', href: row.sweep ? href('jobs', 'sweeps', row.job_id) : href('jobs', row.job_id), title: row.job_name }, row.job_name)
    : h('span', { title: `Only ${row.user_name} and admins can open this job` }, row.job_name);
  if (row.sweep) return h('div', { class: 'job-name' }, title, h('span', { class: 'muted' }, ` × ${number(row.sweep.size)}`));
  return h('div', { class: 'job-name' }, title, row.task_name !== row.job_name && h('span', { class: 'muted', title: row.task_name }, ` / ${row.task_name}`));
}

const tallied = ({ sweep, details: why }) => h('span', { class: 'sweep-tally muted', title: `${tally(sweep.counts)}. ${why}` }, progress(sweep.counts), tally(sweep.counts));

const columns = (rows, state) => [
  { label: 'ID', sort: 'job_id', descending: true, class: 'num', cell: (row) => h('span', { class: 'muted' }, row.job_id) },
  { label: 'Name', sort: 'name', clip: 'name', cell: name },
  { label: 'Status', sort: 'status', cell: (row) => badge(row.status) },
  { label: 'Details', class: 'wide', clip: 'long', cell: (row) => (row.sweep ? tallied(row) : details(row)) },
  { label: 'User', sort: 'user', class: 'wide', clip: 'short', cell: (row) => row.user_name },
  (state.workspace || state.sort === 'workspace' || rows.some((row) => row.workspace !== 'default'))
    && { label: 'Workspace', sort: 'workspace', class: 'wide', clip: 'short', cell: (row) => row.workspace },
  { label: 'Infra', class: 'wide', clip: 'place', cell: (row) => row.infra || h('span', { class: 'muted' }, '–') },
  { label: 'Resources', class: 'wide', cell: (row) => row.resources },
  { label: 'Recoveries', sort: 'recoveries', descending: true, class: 'num wide', cell: (row) => row.recovery_count || h('span', { class: 'muted' }, '–') },
  { label: 'Ran', sort: 'duration', descending: true, class: 'num', cell: (row) => (row.start_at ? duration(row.job_duration) : h('span', { class: 'muted' }, '–')) },
  { label: 'Submitted', class: 'num wide', cell: (row) => ago(row.submitted_at) },
];

function nothing(found, state, change) {
  if (found.total > 0) return empty('The list ends before this page', 'Go back to its start.', h('button', { onclick: () => change({}) }, 'First page'));
  if (filters.some((filter) => state[filter])) {
    return empty('No job matches', 'Names match in part, in the same case. Infra is where a job runs or last ran, as `slurm` or `slurm/SITE`.',
      h('button', { onclick: () => navigate(href('jobs')) }, 'Clear the filters'));
  }
  if (!me.canAct) return empty('No jobs yet', 'Jobs appear here as soon as someone launches one in a workspace that you may enter.');
  return empty('No jobs yet', 'A managed job gets its own nodes, and starts again if it loses them. Launch one here, or with `aloft jobs launch task.yaml`.',
    h('a', { class: 'button primary', href: href('launch') }, 'Launch a job'));
}

function list(found, state, change) {
  if (!found.jobs.length) return card({}, nothing(found, state, change));
  return card({ flush: true, class: 'jobs' },
    table({
      label: 'Jobs', columns: columns(found.jobs, state), rows: found.jobs, key: (row) => `${row.job_id}/${row.task_id}`,
      sort: { by: state.sort || 'job_id', descending: !state.order },
      onsort: ({ by, descending }) => change({ sort: by === 'job_id' ? '' : by, order: descending ? '' : 'asc' }),
    }),
    pager({ page: state.page || 1, size, shown: found.jobs.length, total: found.total, go: (page) => { change({ page: page > 1 ? page : '' }); scrollTo(0, 0); } }));
}

function toolbar(state, change, signal) {
  const box = (label, filter) => searchBox(label, state[filter], (text) => change({ [filter]: text }));
  const [user, infra, sites] = [box('User', 'user'), box('Infra', 'infra'), h('datalist', { id: 'job-sites' })];
  const onchange = ({ target }) => { user.disabled = target.checked; change({ mine: target.checked ? 'true' : '' }); };
  user.disabled = Boolean(state.mine);
  infra.setAttribute('list', sites.id);
  infra.addEventListener('focus', async () => {
    const known = await get('/sites', {}, { signal }).catch(() => []); // they are only suggestions
    patch(sites, known.filter((site) => site.enabled).map((site) => h('option', { value: site.infra })));
  }, { once: true });
  return h('div', { class: 'toolbar job-filters', role: 'search' },
    box('Name', 'name'), user, box('Workspace', 'workspace'), infra, sites, me.canAct && checkbox('Only mine', { checked: Boolean(state.mine), onchange }));
}

export default function jobs({ root, query, signal }) {
  const state = readState(query);
  const change = (changes) => {
    setQuery(Object.assign(state, { page: '' }, changes));
    view.refresh();
  };
  const view = live({
    signal,
    load: (mine) => load(state, mine),
    draw: (found) => [statusChoices(found.status_counts, state.status, (status) => change({ status })), list(found, state, change)],
  });
  root.append(
    pageHead({ title: 'Jobs', actions: me.canAct && h('a', { class: 'button primary', href: href('launch') }, 'Launch a job') }),
    toolbar(state, change, signal), view.element);
}
