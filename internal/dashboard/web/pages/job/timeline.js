// Draws a job's attempts against time, each with what ended it.
import { clock } from '../../lib/chart.js';
import { h } from '../../lib/dom.js';
import { duration, moment, words } from '../../lib/format.js';
import { prose } from '../../lib/states.js';
import { badge, card, toneOf } from '../../lib/ui.js';
import { ending, finished } from './story.js';

const tones = { queued: 'idle', starting: 'busy', running: 'info', recovering: 'warn' };
const causes = { terminated: 'Preempted or stopped', time_limit: 'Time limit', superseded: 'Superseded', lost: 'Nodes lost', max_duration: 'Deadline' };
const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400];
const openAttempts = 6; // earlier ones are folded away

/** The stretch of time that the picture shows, and the way from a time to a place in it. */
function scaleOf(job) {
  const phases = job.tasks.flatMap((task) => task.attempts.flatMap((attempt) => attempt.phases));
  const start = Math.min(...phases.map((phase) => phase.start));
  const span = Math.max(Math.max(...phases.map((phase) => phase.end ?? job.now)) - start, 0.001);
  return { start, span, now: job.now, share: (seconds) => `${(100 * seconds / span).toFixed(3)}%` };
}

function axis({ start, span, share }) {
  const step = steps.find((seconds) => span / seconds <= 6) ?? 86400 * Math.ceil(span / 6 / 86400);
  const ticks = Array.from({ length: Math.floor(0.94 * span / step) + 1 }, (_, i) => i * step);
  return h('div', { class: 'timeline-row', 'aria-hidden': true }, h('small', { class: 'wide', title: moment(start) }, clock(start, 'second')),
    h('div', { class: 'timeline-axis' }, ticks.map((tick) => h('small', { style: { left: share(tick) } }, tick ? duration(tick) : '0'))));
}

const lasted = (phase, scale) => Math.max((phase.end ?? scale.now) - phase.start, 0);

function bar(phase, scale) {
  return h('span', {
    class: ['timeline-phase', tones[phase.kind], !phase.end && 'open'],
    'data-kind': phase.kind,
    title: `${words(phase.kind)} for ${duration(lasted(phase, scale))}, from ${moment(phase.start)}`,
    style: { left: scale.share(phase.start - scale.start), width: scale.share(lasted(phase, scale)) },
  });
}

function attemptRow(task, attempt, scale) {
  const last = attempt === task.attempts.at(-1) && finished(task.status);
  const tone = last ? toneOf(task.status) : 'warn';
  const end = attempt.phases.findLast((phase) => phase.end)?.end;
  const where = attempt.infra && `${attempt.infra}${attempt.handle && `, job ${attempt.handle}`}`;
  const failed = attempt.exit_codes?.some(Boolean) ? 'Failed' : 'Ended';
  return h('div', { class: 'timeline-row timeline-attempt', 'data-key': attempt.number },
    h('div', { class: 'timeline-label' }, h('strong', null, attempt.number ? `Attempt ${attempt.number}` : 'Not begun'),
      where && h('small', { title: `${where}: ${attempt.nodes.join(', ')}` }, where)),
    h('div', null,
      h('div', { class: 'timeline-track', 'aria-hidden': true }, attempt.phases.map((phase) => bar(phase, scale)),
        attempt.ending && end && h('span', { class: ['timeline-end', tone], style: { left: scale.share(end - scale.start) } })),
      h('p', { class: 'timeline-caption' },
        h('span', { class: 'muted' }, attempt.phases.map((phase) => `${phase.kind} ${duration(lasted(phase, scale))}`).join(' · ')),
        attempt.ending && h('span', { class: 'timeline-cause' },
          h('strong', { class: ['toned', tone] }, last ? words(task.status) : causes[attempt.cause] ?? failed), ' ', attempt.number > 0 && prose(ending(attempt))))));
}

function taskRows(job, task, scale) {
  const rows = task.attempts.map((attempt) => attemptRow(task, attempt, scale));
  const earlier = rows.splice(0, rows.length > openAttempts + 1 ? rows.length - openAttempts : 0);
  const first = task.attempts[0]?.number;
  const told = task.details === task.attempts.at(-1)?.ending || /^Attempt \d+ runs on /.test(task.details);
  const news = task.attempts.length ? (told ? '' : task.details) : task.details || `It begins when ${job.tasks[task.task_id - 1].task_name} has succeeded.`;
  return h('div', { class: 'timeline-task', 'data-key': task.task_id },
    job.tasks.length > 1 && h('div', { class: 'title-row' }, h('h3', null, task.task_name), badge(task.status),
      h('small', null, task.resources, task.is_primary_in_job_group === false && ' · not primary'),
      h('small', null, prose(news))),
    earlier.length > 0 && h('details', null, h('summary', { class: 'muted' }, `Attempts ${first} to ${first + earlier.length - 1}`, first > 1 && ' (earlier ones are under Events)'), earlier),
    rows);
}

export function timeline(job) {
  const scale = scaleOf(job);
  const legend = h('div', { class: 'timeline-legend' }, Object.entries(tones).map(([kind, tone]) => h('small', null, h('span', { class: ['timeline-phase', tone] }), words(kind))));
  return card({ title: 'Timeline', actions: legend, class: 'timeline' }, job.tasks.map((task) => taskRows(job, task, scale)), axis(scale));
}
