// The cards of a cluster's page.
import { h } from '../../lib/dom.js';
import { ago, count, duration, now } from '../../lib/format.js';
import { isMine, me } from '../../lib/session.js';
import { empty, prose } from '../../lib/states.js';
import { table } from '../../lib/table.js';
import { badge, card, copyable, facts } from '../../lib/ui.js';
import { cancelJob, takesOrders } from './actions.js';
import { autostopOf, sizeOf } from './words.js';

const active = (job) => job.status === 'RUNNING' || job.status === 'SETTING_UP';
const unfinished = (job) => active(job) || job.status === 'PENDING' || job.status === 'INIT';
const canEnter = (c) => c.status === 'UP' && isMine(c) && me.canAct;
const scrolling = (label, content) => h('div', { class: 'cluster-scroll', tabindex: 0, role: 'group', 'aria-label': label }, content);

/** What a cluster is doing, and why, in a sentence or two. */
function doing(c, jobs) {
  if (c.allocation === 'QUEUED') return `It waits for nodes on ${c.infra}${c.notice ? `: ${c.notice}` : '.'}`;
  if (c.status !== 'UP') return c.last_event || 'It is down.';
  if (c.allocation !== 'RUNNING') return `It is giving its nodes back${c.notice ? `: ${c.notice}` : '.'}`;
  const running = jobs.filter(active);
  const waiting = jobs.filter(unfinished).length - running.length;
  const queue = waiting ? ` ${count(waiting, 'job')} in its queue.` : '';
  if (running.length > 1) return `Running ${count(running.length, 'job')}.${queue}`;
  if (running.length) return `${running[0].status === 'RUNNING' ? 'Running' : 'Setting up'} job ${running[0].job_id}${running[0].job_name ? `, ${running[0].job_name}` : ''}.${queue}`;
  if (waiting) return `Starting.${queue}`;
  const idle = now() - Math.max(c.launched_at, ...jobs.map((job) => job.end_at ?? 0));
  return `No job${idle < 60 ? ' is running' : ` has run for ${duration(idle - (idle % 60))}`}.${c.autostop < 0 && !c.job_id && !c.pool ? ' Autostop is off, so it holds its nodes until someone gives them back.' : ''}`;
}

export const overview = (c, jobs) => card({ 'aria-label': 'Overview', class: 'cluster-facts' },
  c.allocation === 'RUNNING' && c.notice && h('p', { class: 'notice warn', role: 'status' }, prose(c.notice), ' Its jobs may well be running; what follows is as last seen.'),
  h('div', { class: 'cluster-doing' }, h('p', null, h('strong', null, prose(doing(c, jobs)))), canEnter(c) && copyable(`aloft ssh ${/^(up|down|status|drain)$/.test(c.name) ? '--cluster ' : ''}${c.name}`)),
  facts([
    ['Infrastructure', c.infra && `${c.infra}${c.site_handle ? `, job ${c.site_handle}` : ''}`], ['Size', sizeOf(c)], ['User', c.user_name], ['Workspace', c.workspace],
    ['Worker of pool', c.pool || undefined], ['Launched', ago(c.launched_at)], c.status === 'UP' && !c.job_id && !c.pool && ['Autostop', autostopOf(c)],
  ]));

export function queue(c, jobs, shown, show) {
  const columns = [
    { label: 'ID', cell: (job) => job.job_id },
    { label: 'Name', class: 'grow', cell: (job) => [job.job_name || '–', job.reason && h('span', { class: 'muted', title: job.reason }, ` · ${job.reason}`)] },
    { label: 'Status', cell: (job) => badge(job.status) },
    { label: 'Resources', class: 'wide', cell: (job) => job.resources },
    { label: 'Submitted', class: 'wide num', cell: (job) => ago(job.submitted_at) },
    { label: 'Ran', class: 'wide num', cell: (job) => (job.start_at ? duration((job.end_at ?? now()) - job.start_at) : '–') },
    {
      cell: (job) => h('div', { class: 'actions' },
        takesOrders(c) && c.status === 'UP' && unfinished(job) && h('button', { class: 'small danger', 'data-key': 'cancel', 'aria-label': `Cancel job ${job.job_id}`, onclick: () => cancelJob(c, job) }, 'Cancel'),
        h('button', { class: 'small', 'data-key': 'log', 'aria-label': `Log of job ${job.job_id}`, 'aria-pressed': job.job_id === shown, onclick: () => show(job.job_id) }, 'Log')),
    },
  ];
  const most = 200;
  const rows = jobs.filter((job, i) => i < most || unfinished(job));
  return card({ title: 'Jobs', flush: true, class: 'cluster-jobs', beside: rows.length < jobs.length && h('small', null, prose(`The latest ${most}; \`aloft queue ${c.name}\` lists more.`)) }, jobs.length
    ? scrolling('Jobs', table({ label: 'Jobs', columns, rows, key: (job) => job.job_id }))
    : empty('No jobs', canEnter(c) && !c.job_id && !c.pool ? `Run one with \`aloft exec ${c.name} task.yaml\`.` : 'The launch log below says how far it has come.'));
}

const phaseLooks = {
  plan: ['Choosing a place', 'idle'], nodes: ['Getting nodes', 'warn'], files: ['Syncing files', 'info'], start: ['Starting the job', 'idle'], setup: ['Running setup', 'busy'],
};

export function phases({ phases: all }) {
  const total = all.reduce((sum, phase) => sum + phase.seconds, 0);
  const share = (seconds) => `${total ? (100 * seconds) / total : 0}%`;
  const brief = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)}ms` : duration(seconds));
  return card({ title: 'Launch', beside: all.length > 0 && h('span', { class: 'muted' }, brief(total), all.at(-1).open && ' so far') }, all.length
    ? h('dl', { class: 'launch-phases' }, all.map(({ name, start, seconds, open }) => {
      const [label, tone] = phaseLooks[name] ?? [name, 'idle'];
      return h('div', { class: tone },
        h('dt', null, label, open && '…'),
        h('dd', { class: 'span-track', 'aria-hidden': true }, h('i', { style: { 'margin-left': `min(${share(start - all[0].start)}, 100% - 3px)`, width: share(seconds) } })),
        h('dd', null, brief(seconds)));
    }))
    : h('p', { class: 'muted' }, 'It never got as far as asking for nodes. The events say why.'));
}

export const nodes = (c) => card({ title: c.status === 'UP' || !c.node_list.length ? 'Nodes' : 'Last nodes', flush: c.node_list.length > 0 }, c.node_list.length
  ? scrolling('Nodes', table({
    label: 'Nodes', rows: c.node_list.map((node, rank) => ({ ...node, rank })), key: (node) => node.rank,
    columns: [
      { label: 'Node', cell: (node) => (node.rank ? `worker${node.rank}` : 'head') },
      { label: 'Host', class: 'grow', cell: (node) => h('span', { title: node.name }, node.name) },
      { label: 'Address', cell: (node) => h('code', null, node.ip) },
      c.node_list[0].gpus.length > 0 && { label: 'GPUs', class: 'wide', cell: (node) => node.gpus.map((id) => id.slice(0, 12)).join(', ') },
    ],
  }))
  : h('p', { class: 'muted' }, 'It has none. They are listed here once their agents answer.'));

export const events = (all) => card({ title: 'Events', flush: all.length > 0, class: 'cluster-events' }, all.length
  ? scrolling('Events', table({
    label: 'Events', rows: all.toReversed(),
    columns: [
      { label: 'When', cell: (event) => ago(event.transitioned_at) },
      { label: 'Status', class: 'wide', cell: (event) => event.type === 'STATUS_CHANGE' && badge(event.status) },
      { label: 'What happened', class: 'wrap', cell: (event) => prose(event.reason) },
    ],
  }))
  : h('p', { class: 'muted' }, 'Its events have expired.'));
