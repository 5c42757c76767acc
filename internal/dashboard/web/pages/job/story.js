// Says in a few lines what a job is doing, and why.
import { h } from '../../lib/dom.js';
import { count, duration } from '../../lib/format.js';
import { href } from '../../lib/router.js';
import { isMine, me } from '../../lib/session.js';
import { prose } from '../../lib/states.js';
import { toneOf } from '../../lib/ui.js';

export const finished = (status) => /^(SUCCEEDED|CANCELLED|FAILED)/.test(status);

/** Why an attempt ended, without saying again which it was. */
export const ending = (attempt) => attempt.ending.replace(/^Attempt \d+ ended: /, '');

const advice = {
  FAILED: 'The end of its output, below, usually says why.',
  FAILED_SETUP: 'The end of its output, below, usually says why.',
  FAILED_PRECHECKS: 'Change its resources, and launch it again.',
  FAILED_NO_RESOURCE: 'Its launch log, below, has what each place answered.',
  FAILED_CONTROLLER: 'Launch it again. If this repeats, give an admin the file from `aloft debug-dump`.',
};

/** The task that the job has its status from. */
export function leadingTask(job) {
  const troubled = job.tasks.find((task) => task.status === 'RECOVERING');
  const alike = job.tasks.filter((task) => task.status === job.status);
  return troubled ?? (job.status === 'SUCCEEDED' ? alike.at(-1) : alike[0]) ?? job.tasks[0];
}

/** For how long the task has not been running. */
function waited(task, now) {
  const phases = task.attempts.flatMap((attempt) => attempt.phases);
  const since = phases[phases.findLastIndex((phase) => phase.kind === 'running') + 1];
  return since ? ` for ${duration(now - since.start)}` : '';
}

const hasNodes = (task) => !finished(task.status) && task.attempts.at(-1)?.phases.at(-1).kind === 'starting';

function headline(job, task) {
  const ran = duration(task.job_duration);
  const recovered = task.recovery_count ? count(task.recovery_count, 'recovery', 'recoveries') : '';
  const after = task.start_at ? ` after running for ${ran}` : ' before it ran';
  switch (task.status) {
    case 'PENDING': return `Waiting${waited(task, job.now)}`;
    case 'STARTING': return `${hasNodes(task) ? 'Starting' : 'Waiting for nodes'}${waited(task, job.now)}`;
    case 'RUNNING': return `Running on ${task.infra} for ${duration(job.now - task.last_recovered_at)}${recovered && `, after ${recovered}`}`;
    case 'RECOVERING': return `Recovering${waited(task, job.now)}`;
    case 'CANCELLING': return task.pool ? 'Stopping' : 'Stopping, and giving its nodes back';
    case 'CANCELLED': return `Cancelled${after}`;
    case 'SUCCEEDED': return `Succeeded${task.start_at ? after : ''}${recovered && `, with ${recovered}`}`;
    case 'FAILED_SETUP': return 'Failed in its setup';
    case 'FAILED_PRECHECKS': return 'No place can run it';
    case 'FAILED_NO_RESOURCE': return 'No place will take it any more';
    default: return `Failed${after}`;
  }
}

function reasons(task) {
  const present = task.attempts.at(-1);
  const lost = !finished(task.status) && task.attempts.findLast((attempt) => attempt.ending);
  const plain = /^Attempt \d+ runs on /.test(task.details);
  const nodes = present?.nodes ?? [];
  const arrived = hasNodes(task) && /^(Asking|In the queue|Waiting for nodes)/.test(task.details); // which is then out of date
  return [
    lost && `Attempt ${lost.number} ended: ${ending(lost)}`,
    plain && `${task.details.slice(0, -1)}, with ${count(nodes.length, 'node')}: ${nodes.slice(0, 4).join(', ')}${nodes.length > 4 ? ', …' : '.'}`,
    arrived && `It has its nodes on ${present.infra}, and its files and task are being delivered.`,
    !plain && !arrived && task.details !== lost?.ending && (task.details || 'It is being checked, and is then admitted.'),
    task.status === 'RECOVERING' && lost === present && 'The next attempt follows, after a pause if this one failed or many have ended lately.',
    advice[task.status],
  ].filter(Boolean);
}

/** The job's first lines. */
export function story(job) {
  const task = leadingTask(job);
  const several = job.tasks.length > 1;
  const done = job.tasks.filter((other) => other.status === 'SUCCEEDED').length;
  const mayLogIn = me.canAct && isMine(task) && !finished(task.status) && task.details.includes('aloft login');
  const whole = several && job.status === 'SUCCEEDED';
  return h('div', { class: ['job-story', toneOf(task.status)] },
    several && h('small', null, `${task.is_job_group ? 'Job group' : 'Pipeline'} · ${done} of ${count(job.tasks.length, 'task')} succeeded${whole ? '' : ` · ${task.task_name}`}`),
    h('h2', null, whole ? `Succeeded after ${duration(Math.max(...job.tasks.map((other) => other.end_at)) - task.submitted_at)}` : headline(job, task)),
    !whole && reasons(task).map((reason) => h('p', null, prose(reason))),
    mayLogIn && h('p', null, h('a', { href: href('infra') }, 'Log in to the site')));
}
