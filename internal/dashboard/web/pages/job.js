// One managed job: what it is doing and why, how it got there, and what it has printed.
import { post } from '../lib/api.js';
import { ask, attempt, toast } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { ago, count, duration } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { live } from '../lib/live.js';
import { href, setTitle } from '../lib/router.js';
import { isMine, me, openTemporal } from '../lib/session.js';
import { empty } from '../lib/states.js';
import { badge, card, copyable, facts, pageHead } from '../lib/ui.js';
import { panes } from './job/panes.js';
import { finished, leadingTask, story } from './job/story.js';
import { timeline } from './job/timeline.js';

const done = (job) => job.tasks[0].schedule_state === 'DONE';

async function cancel(job, refresh) {
  const { job_name: name, user_name: owner } = job.tasks[0];
  const held = finished(job.status);
  const whose = isMine(job.tasks[0]) ? '' : `It belongs to ${owner}. `;
  const answer = await ask({
    title: held ? `Give back the nodes of ${name}?` : `Cancel ${name}?`,
    text: whose + (held ? 'The files on them are lost. Its status stays as it is.' : 'It stops and gives its nodes back. Its logs and checkpoints stay. This cannot be undone.'),
    action: held ? 'Release the nodes' : 'Cancel the job',
    dismiss: 'Keep it',
    danger: true,
    submit: () => post('/jobs/cancel', { job_ids: [job.job_id] }),
  });
  if (!answer) return;
  toast(answer.result.length ? `Told job ${job.job_id} to stop.` : `Job ${job.job_id} had already ended.`);
  refresh();
}

function head(job, refresh) {
  const stoppable = !done(job) && job.tasks.some((task) => (finished(task.status) ? task.current_cluster_name : task.status !== 'CANCELLING'));
  return pageHead({
    title: job.tasks[0].job_name,
    back: { label: 'Jobs', href: href('jobs') },
    beside: [h('span', { class: 'muted' }, `#${job.job_id}`), badge(job.status)],
    actions: [
      job.workflow_path && h('button', { 'data-key': 'workflow', onclick: () => attempt(() => openTemporal(job.workflow_path)) }, 'Workflow', icon('external')),
      me.canAct && stoppable && h('button', { 'data-key': 'cancel', class: 'danger', onclick: () => cancel(job, refresh) }, finished(job.status) ? 'Release nodes' : 'Cancel job'),
    ],
  });
}

function summary(job) {
  const task = leadingTask(job);
  const several = job.tasks.length > 1;
  const sum = (field) => job.tasks.reduce((total, t) => total + t[field], 0);
  const reachable = me.canAct && isMine(task) && task.current_cluster_name && (task.status === 'RUNNING' || finished(task.status));
  return card({ class: 'job-summary' }, story(job), facts([
    ['User', task.user_name],
    ['Workspace', task.workspace],
    ['Sweep', task.member && h('a', { href: href('jobs', 'sweeps', task.member.sweep_id) }, `#${task.member.sweep_id}, rank ${task.member.rank}`)],
    ['Values', Object.entries(task.member?.values ?? {}).map((pair) => pair.join('=')).join(' ')],
    ['Pool', task.pool && (task.current_cluster_name ? h('a', { href: href('clusters', task.current_cluster_name), title: 'Open its worker' }, task.pool) : task.pool)],
    ['Resources', several ? count(job.tasks.length, 'task') : h('span', { title: task.cluster_resources }, task.resources)],
    ['Submitted', ago(task.submitted_at)],
    ['Run time', job.tasks.some((t) => t.start_at) && duration(sum('job_duration'))],
    ['Ended', finished(job.status) && ago(Math.max(...job.tasks.map((t) => t.end_at)))],
    ['Exit code', finished(task.status) && task.exit_code],
    ['Priority', task.priority || undefined],
    ['Shell', reachable && copyable(several ? `aloft ssh ${task.current_cluster_name}` : `aloft jobs ssh ${job.job_id}`)],
  ]));
}

export default function jobPage({ root, params, query, signal }) {
  const missing = () => empty('There is no such job', 'Check the address, or find it in the list.', h('a', { class: 'button', href: href('jobs') }, 'Back to the jobs'));
  setTitle('Job');
  if (!/^\d{1,15}$/.test(params.id)) {
    root.append(missing());
    return;
  }
  const below = panes(query, signal);
  const view = live({
    signal,
    gone: missing,
    every: (job) => (done(job) ? 30_000 : 1000),
    load: (mine) => post('/jobs/detail', { job_id: Number(params.id) }, { signal: mine }),
    draw: (job) => {
      below.update(job);
      return [head(job, () => view.refresh()), summary(job), timeline(job)];
    },
  });
  root.append(view.element, below.element);
}
