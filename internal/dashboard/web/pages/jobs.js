// The managed jobs.
import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { ago } from '../lib/format.js';
import { live } from '../lib/live.js';
import { href } from '../lib/router.js';
import { empty } from '../lib/states.js';
import { table } from '../lib/table.js';
import { badge, card, pageHead } from '../lib/ui.js';

const columns = [
  { label: 'ID', cell: (job) => job.job_id },
  { label: 'Name', class: 'grow', cell: (job) => h('a', { class: 'row-link', href: href('jobs', job.job_id) }, job.job_name) },
  { label: 'Status', cell: (job) => badge(job.status) },
  { label: 'Submitted', class: 'wide', cell: (job) => ago(job.submitted_at) },
];

export default function page({ root, signal }) {
  const jobs = live({
    signal,
    load: (signal) => post('/jobs/queue/v2', { page: 1, limit: 50 }, { signal }),
    draw: ({ jobs: rows }) => card({ flush: true }, rows.length
      ? table({ label: 'Jobs', columns, rows, key: (job) => `${job.job_id}.${job.task_id}` })
      : empty('No jobs yet', 'Start one with `aloft jobs launch task.yaml`.')),
  });
  root.append(pageHead({ title: 'Jobs' }), jobs.element);
}
