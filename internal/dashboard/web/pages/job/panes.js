// What is below a job's timeline: its output, its launch log, its events and its task file, one at a time.
import { post } from '../../lib/api.js';
import { h, patch } from '../../lib/dom.js';
import { moment } from '../../lib/format.js';
import { select } from '../../lib/forms.js';
import { icon } from '../../lib/icons.js';
import { live } from '../../lib/live.js';
import { jobLog, logView } from '../../lib/logview.js';
import { setQuery } from '../../lib/router.js';
import { empty, prose } from '../../lib/states.js';
import { table } from '../../lib/table.js';
import { badge, choices, copyable, save } from '../../lib/ui.js';
import { finished, leadingTask } from './story.js';
import { use } from './use.js';

const mostEvents = 500;

// Each pane is made from the job, and may have update(job) for later news.

function output(first, signal) {
  const query = new URLSearchParams(location.search);
  const controls = h('div', { class: 'log-ranks' });
  const view = logView({ signal, label: 'Output', controls });
  let job = first;
  let task = (query.has('task') && job.tasks[Number(query.get('task'))]) || leadingTask(job);
  let attempt = task.attempts.find((a) => a.number === Number(query.get('attempt')))?.number || '';
  const show = () => view.show(jobLog(job.job_id, { task: task.task_id, attempt }));
  const choose = (index, number) => {
    [task, attempt] = [job.tasks[index], number];
    setQuery({ task: job.tasks.length > 1 ? index : '', attempt });
    update(job);
    show();
  };
  function update(news) {
    job = news;
    task = job.tasks[task.task_id];
    const attempts = task.attempts.map(({ number }) => [number, `Attempt ${number}`]);
    patch(controls,
      job.tasks.length > 1 && select({ 'aria-label': 'Task', onchange: ({ target }) => choose(Number(target.value), '') },
        job.tasks.map((t) => [t.task_id, t.task_name]), task.task_id),
      task.attempt > 1 && select({ 'aria-label': 'Attempt', 'data-key': task.task_id, onchange: ({ target }) => choose(task.task_id, target.value) },
        [['', 'All attempts'], ...attempts], attempt));
    view.setRanks(Math.max(0, ...task.attempts.map((a) => a.nodes.length)));
  }
  update(job);
  show();
  return { element: view.element, update };
}

const launchLog = (job, signal) => logView({ signal, label: 'Launch log', source: jobLog(job.job_id, { controller: true }) });

function events(job, signal) {
  const columns = [
    { label: 'Time', class: 'wide', cell: (event) => moment(event.timestamp) },
    job.tasks.length > 1 && { label: 'Task', cell: (event) => job.tasks[event.task_id].task_name },
    { label: 'Attempt', class: 'num wide', cell: (event) => event.attempt || '–' },
    { label: 'Status', cell: (event) => badge(event.new_status) },
    { label: 'Why', class: 'wrap job-why', cell: (event) => prose(event.reason) },
  ];
  let over = finished(job.status);
  const view = live({
    signal,
    every: () => (over ? 30_000 : 2000),
    load: (mine) => post('/jobs/events', { job_id: job.job_id, limit: mostEvents }, { signal: mine }),
    draw: (rows) => (rows.length
      ? [table({ label: 'Events', columns, rows }), rows.length === mostEvents && h('footer', { class: 'pager muted' }, prose(`These are the latest; \`aloft jobs events ${job.job_id}\` can list more.`))]
      : empty('Its events have expired', 'The timeline above still has its attempts.')),
  });
  return { element: view.element, update: (news) => { if (!over && finished(news.status)) view.refresh(); over = finished(news.status); } };
}

/** Colours a line's key, comment or hidden secret. */
function yamlLine(line) {
  const [, indent, key, rest] = line.match(/^(\s*(?:- )?)([\w./~-]+:(?=\s|$))?([^]*)$/);
  return h('div', null, indent, key && h('span', { class: 'yaml-key' }, key), rest.startsWith('#') ? h('span', { class: 'muted' }, rest)
    : rest.split(/(<redacted>)/).map((part, i) => (i % 2 ? h('span', { class: 'yaml-hidden' }, part) : part)), '\n');
}

function taskFile(job, signal) {
  const { job_name: name, entrypoint } = job.tasks[0];
  const file = (text) => h('div', null,
    h('div', { class: 'toolbar task-file-head' }, h('span', { class: 'muted' }, 'As submitted, with its secrets hidden.'), entrypoint && copyable(entrypoint),
      h('span', { class: 'spacer' }), h('button', { onclick: () => save(`${name}.yaml`, text) }, icon('download'), 'Download')),
    h('pre', { class: 'task-file', tabindex: 0, 'aria-label': 'Task file' }, text.replace(/\n$/, '').split('\n').map(yamlLine)));
  return live({
    signal,
    every: Infinity,
    load: (mine) => post('/jobs/task_file', { job_id: job.job_id }, { signal: mine }),
    draw: ({ text }) => (text ? file(text) : empty('There is no task file', 'It has expired, or was empty. An admin can have task files kept for longer.')),
  });
}

const kinds = [
  { value: 'output', label: 'Output', make: output },
  { value: 'launch', label: 'Launch log', make: launchLog },
  { value: 'use', label: 'Use', make: use },
  { value: 'events', label: 'Events', make: events },
  { value: 'file', label: 'Task file', make: taskFile },
];

/** Returns {element, update(job)}. It shows nothing until it has the job. */
export function panes(query, signal) {
  const [tabs, body] = [h('div'), h('div', { class: 'card-flush' })];
  const element = h('div', { class: 'stack job-panes', hidden: true }, tabs, h('section', { class: 'card' }, body));
  let job;
  let pane;
  let open = new AbortController();
  function show(value) {
    const kind = kinds.find((k) => k.value === value) ?? kinds[0];
    open.abort();
    open = new AbortController();
    pane = kind.make(job, AbortSignal.any([signal, open.signal]));
    body.replaceChildren(pane.element);
    patch(tabs, choices('Show', kinds, kind.value, (tab) => { setQuery({ tab }); show(tab); }));
  }
  return {
    element,
    update(news) {
      job = news;
      element.hidden = false;
      if (pane) pane.update?.(job);
      else show(query.get('tab') ?? (job.status === 'FAILED_PRECHECKS' ? 'file' : 'output'));
    },
  };
}
