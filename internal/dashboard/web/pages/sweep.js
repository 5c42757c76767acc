// One sweep: how far it has got, and its members with their values.
import { post } from '../lib/api.js';
import { ask, toast } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { ago, count, duration } from '../lib/format.js';
import { live } from '../lib/live.js';
import { followInDialog } from '../lib/request.js';
import { href, setQuery, setTitle } from '../lib/router.js';
import { me } from '../lib/session.js';
import { empty } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { badge, card, facts, pageHead } from '../lib/ui.js';
import { details, groups, progress, statusChoices, sum, tally } from './job/statuses.js';
import { finished } from './job/story.js';

const size = 50;
const none = () => h('span', { class: 'muted' }, '–');

async function cancel(row) {
  const answer = await ask({
    title: `Cancel ${row.job_name}?`,
    text: `${row.user_hash === me.id ? '' : `It belongs to ${row.user_name}. `}The members that run stop and give their nodes back, and the rest do not start.`,
    action: 'Cancel the sweep',
    dismiss: 'Keep it',
    danger: true,
    submit: () => post('/jobs/cancel', { job_ids: [row.job_id] }),
  });
  if (answer) toast(answer.result.length ? `Told sweep ${row.job_id} to stop.` : `Sweep ${row.job_id} had already ended.`);
}

async function retry(row, members, cancelled) {
  const confirmed = await ask({
    title: `Run ${count(members, 'member')} again?`,
    text: `Each that has failed${cancelled ? ' or was cancelled' : ''} gets a new job, with the same values and files. The old job's log stays.`,
    action: 'Run again',
    submit() {},
  });
  const judge = (result) => { if (result.reason) throw new Error(result.reason); };
  const done = confirmed && await followInDialog({ title: `Checking ${row.job_name}`, path: '/jobs/retry', body: { job_id: row.job_id, cancelled }, judge });
  if (done) toast(`Submitted ${count(done.result.job_id.length, 'job')}.`);
}

function head(row, refresh) {
  const [failed, cancelled] = [sum(row.sweep.counts, groups.failed.statuses), sum(row.sweep.counts, ['CANCELLED'])];
  const mine = me.canAct && row.user_hash === me.id;
  const button = (label, act, props) => h('button', { 'data-key': label, onclick: () => act().then(refresh), ...props }, label);
  return pageHead({
    title: row.job_name,
    back: { label: 'Jobs', href: href('jobs') },
    beside: [h('span', { class: 'muted' }, `Sweep #${row.job_id}`), badge(row.status)],
    actions: [
      mine && failed > 0 && button('Retry failed', () => retry(row, failed, false)),
      mine && cancelled > 0 && button(failed ? 'Retry failed and cancelled' : 'Retry cancelled', () => retry(row, failed + cancelled, true)),
      me.canAct && !finished(row.status) && row.status !== 'CANCELLING' && button('Cancel sweep', () => cancel(row), { class: 'danger' }),
    ],
  });
}

const summary = (row) => card({ class: 'sweep-summary' },
  h('h2', null, `${count(row.sweep.size, 'job')}: ${tally(row.sweep.counts)}`),
  progress(row.sweep.counts),
  row.details && h('p', { class: 'muted' }, row.details),
  facts([
    ['User', row.user_name],
    ['Workspace', row.workspace],
    ['Pool', row.pool],
    ['Resources', row.resources],
    ['At once', row.sweep.max_parallel > 0 && `At most ${row.sweep.max_parallel}`],
    ['Submitted', ago(row.submitted_at)],
    ['Run time', row.start_at && duration(row.job_duration)],
    ['Ended', row.end_at && ago(row.end_at)],
  ]));

const value = (text) => h('div', { class: 'sweep-value', title: text }, text === '' ? none() : h('code', null, text));

const columns = ({ sweep: row, members }) => [
  { label: 'Rank', class: 'num', cell: ({ member }) => h('span', { class: 'muted' }, String(member.rank)) },
  { label: 'Job', cell: (job) => h('a', { class: 'row-link', href: href('jobs', job.job_id) }, `#${job.job_id}`) },
  ...row.sweep.names.map((name) => ({ label: name, cell: ({ member }) => value(member.values[name]) })),
  { label: 'Status', cell: (job) => badge(job.status) },
  { label: 'Details', class: 'grow wide', cell: details },
  members.some(({ member }) => member.retry_of)
    && { label: 'Retry of', class: 'wide', cell: ({ member }) => (member.retry_of ? h('a', { href: href('jobs', member.retry_of) }, `#${member.retry_of}`) : none()) },
  { label: 'Infra', class: 'wide', cell: (job) => h('div', { class: 'job-place', title: job.infra }, job.infra || none()) },
  { label: 'Ran', class: 'num', cell: (job) => (job.start_at ? duration(job.job_duration) : none()) },
];

function list(found, state, change) {
  if (!found.members.length) {
    return card({}, empty('No member is here', 'None has that status now, or the list ends before this page.', h('button', { onclick: () => change({ status: '' }) }, 'Show all')));
  }
  return card({ flush: true, class: 'jobs' },
    table({ label: 'Members', columns: columns(found), rows: found.members, key: (job) => job.job_id }),
    pager({ page: state.page || 1, size, shown: found.members.length, total: found.total, go: (page) => { change({ page: page > 1 ? page : '' }); scrollTo(0, 0); } }));
}

export default function sweep({ root, params, query, signal }) {
  const missing = () => empty('There is no such sweep', 'Check the address, or find it in the list.', h('a', { class: 'button', href: href('jobs') }, 'Back to the jobs'));
  setTitle('Sweep');
  if (!/^\d{1,15}$/.test(params.id)) {
    root.append(missing());
    return;
  }
  const page = Number(query.get('page'));
  const state = { status: Object.hasOwn(groups, query.get('status')) ? query.get('status') : '', page: Number.isInteger(page) && page > 1 && page < 1e9 ? page : '' };
  const change = (changes) => {
    setQuery(Object.assign(state, { page: '' }, changes));
    view.refresh();
  };
  const view = live({
    signal,
    gone: missing,
    load: (mine) => post('/jobs/sweep', { job_id: Number(params.id), statuses: groups[state.status]?.statuses, limit: size, page: state.page || 1 }, { signal: mine }),
    draw: (found) => [
      head(found.sweep, () => view.refresh()), summary(found.sweep),
      statusChoices(found.sweep.sweep.counts, state.status, (status) => change({ status })), list(found, state, change),
    ],
  });
  root.append(view.element);
}
