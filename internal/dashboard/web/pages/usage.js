// GPU-hours and CPU-hours, by user, workspace and cluster.
import { post } from '../lib/api.js';
import { barChart, clock } from '../lib/chart.js';
import { attempt, toast } from '../lib/dialogs.js';
import { h, patch } from '../lib/dom.js';
import { count, duration, number } from '../lib/format.js';
import { select } from '../lib/forms.js';
import { icon } from '../lib/icons.js';
import { live } from '../lib/live.js';
import { href, setQuery } from '../lib/router.js';
import { mayRead, me } from '../lib/session.js';
import { empty } from '../lib/states.js';
import { table } from '../lib/table.js';
import { badge, card, choices, pageHead, save } from '../lib/ui.js';
import { sizeOf } from './cluster/words.js';

const listed = 25;
const names = { gpu_hours: 'GPU-hours', cpu_hours: 'CPU-hours' };

/** Each period has a label, and gives its first day and the one after its last from today's year, month and day. */
const periods = {
  today: ['Today', (y, m, d) => [[y, m, d], [y, m, d + 1]]],
  week: ['Last 7 days', (y, m, d) => [[y, m, d - 6], [y, m, d + 1]]],
  days30: ['Last 30 days', (y, m, d) => [[y, m, d - 29], [y, m, d + 1]]],
  month: ['This month', (y, m) => [[y, m, 1], [y, m + 1, 1]]],
  lastmonth: ['Last month', (y, m) => [[y, m - 1, 1], [y, m, 1]]],
  year: ['Last 52 weeks', (y, m, d) => [[y, m, d - 363], [y, m, d + 1]]],
};

function question({ period, who }) {
  const today = new Date();
  const [since, until] = periods[period][1](today.getFullYear(), today.getMonth(), today.getDate()).map((day) => new Date(...day) / 1000);
  return { since, until, all_users: who === 'all' };
}

function hours(x) {
  if (x > 0 && x < 0.005) return '<0.01';
  const digits = x === 0 || x >= 100 ? 0 : x >= 1 ? 1 : 2;
  return x.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** A spreadsheet would run a text that starts like a formula, so an apostrophe goes before it. */
const cell = (value) => (typeof value === 'number' ? value : `"${String(value ?? '').replace(/^(\s*[=+\-@]|[\t\r])/, "'$1").replaceAll('"', '""')}"`);

async function download(filter) {
  const { clusters, total, since } = await post('/cost_report/summary', question(filter));
  const fields = ['name', 'job_id', 'user_name', 'workspace', 'infra', 'resources_str', 'duration', 'gpu_hours', 'cpu_hours'];
  const lines = [fields, ...clusters.map((c) => fields.map((field) => cell(c[field])))];
  save(`aloft-hours-${new Date(since * 1000).toLocaleDateString('sv')}.csv`, lines.map((line) => `${line.join(',')}\r\n`).join(''), 'text/csv');
  if (clusters.length < total.clusters) toast(`The file has only the ${number(clusters.length)} clusters with the most hours, of ${number(total.clusters)}. Choose a shorter period.`, 'bad');
}

function overTime(summary, measure, chosen, choose) {
  const { since, step } = summary;
  const hourly = step < 86400;
  const label = (i) => (hourly ? clock(since + i * step, 'minute') : clock(since + i * step + 7200, 'day')); // clear of a change of the clocks
  const bars = summary.steps.map((sum, i) => ({ label: label(i), value: sum[measure] }));
  if (summary.until - since - (bars.length - 1) * step <= 3600 && !hourly) bars.at(-2).value += bars.pop().value; // the hour that such a change adds
  const unit = hourly ? 'hour' : step === 86400 ? 'day' : 'week';
  return barChart({
    label: `${names[measure]} by ${unit}`, tone: measure === 'gpu_hours' ? 'good' : 'info', bars, chosen, choose,
    describe: (bar) => [h('strong', null, hours(bar.value)), ` ${{ hour: 'from', day: 'on', week: 'in the week of' }[unit]} ${bar.label}`],
    summary: ['at most ', h('strong', null, hours(Math.max(...bars.map((bar) => bar.value))))],
  });
}

function groups(title, heading, all, measure) {
  const rows = all.toSorted((a, b) => b[measure] - a[measure]);
  const sum = rows.reduce((total, g) => total + g[measure], 0);
  const bar = (g) => h('div', { class: ['span-track', measure === 'gpu_hours' ? 'good' : 'info'], 'aria-hidden': true }, g[measure] > 0 && h('i', { style: { width: `${(100 * g[measure]) / sum}%` } }));
  return rows.length > 0 && card({ title, flush: true }, h('div', { class: 'cluster-scroll', tabindex: 0, role: 'group', 'aria-label': title }, table({
    label: title, rows, key: (g) => g.name,
    columns: [
      { label: heading, class: 'grow', cell: (g) => h('span', { title: `${g.name}: ${count(g.clusters, 'cluster')}` }, g.name) },
      { label: 'Share', class: 'hours-share', cell: bar },
      { label: names[measure], class: 'num', cell: (g) => hours(g[measure]) },
    ],
  })));
}

function link(c) {
  if (!mayRead(c)) return c.name;
  return h('a', { class: 'row-link', href: c.job_id ? href('jobs', c.job_id) : `${href('clusters', c.name)}?hash=${encodeURIComponent(c.cluster_hash)}` }, c.name);
}

const clusterColumns = [
  { label: 'Cluster', clip: 'name', cell: (c) => [link(c), c.job_id && h('span', { class: 'muted' }, ` · job ${c.job_id}`)] },
  { label: 'Status', class: 'wide', cell: (c) => badge(c.status ?? 'TERMINATED') },
  { label: 'User', class: 'wide', clip: 'short', cell: (c) => c.user_name },
  { label: 'Infra', class: 'wide', clip: 'short', cell: (c) => c.infra },
  { label: 'Size', class: 'wide', clip: 'name', cell: sizeOf },
  { label: 'Held', class: 'wide num', cell: (c) => duration(c.duration) },
  ...Object.entries(names).map(([key, label]) => ({ label, class: 'num', cell: (c) => hours(c[key]) })),
];

export default function page({ root, signal, query }) {
  const known = (name, among) => (Object.hasOwn(among, query.get(name)) ? query.get(name) : undefined);
  const filter = { period: known('period', periods) ?? 'days30', who: query.get('who') === 'me' ? 'me' : 'all', measure: known('measure', names) };
  const change = (changes) => {
    Object.assign(filter, changes);
    setQuery(changes);
    report.refresh();
  };

  function draw(summary) {
    const { total } = summary;
    if (!total.clusters) return card({ flush: true }, empty('Nothing held nodes in this period', 'Choose a longer one. Hours count from when a cluster or a job gets its nodes.'));
    const measure = filter.measure ?? (total.gpu_hours > 0 ? 'gpu_hours' : 'cpu_hours');
    const chart = (chosen) => overTime(summary, measure, chosen, (index) => patch(root.querySelector('.hours-chart'), chart(index)));
    const figures = [[names.gpu_hours, hours(total.gpu_hours)], [names.cpu_hours, hours(total.cpu_hours)], ['Clusters', number(total.clusters)]];
    return [
      card({ title: 'Total', actions: choices('Measure', Object.entries(names).map(([value, label]) => ({ value, label })), measure, (next) => change({ measure: next })) },
        h('dl', { class: 'facts hours-totals' }, figures.map(([label, value]) => h('div', null, h('dt', null, label), h('dd', null, value)))),
        h('div', { class: 'hours-chart' }, chart())),
      h('div', { class: 'columns hours-groups' },
        groups('By user', 'User', summary.users, measure), groups('By workspace', 'Workspace', summary.workspaces, measure),
        measure === 'gpu_hours' && groups('By GPU', 'Model', summary.gpus, measure)),
      card({ title: 'Clusters', flush: true, beside: total.clusters > listed && h('small', null, `The ${listed} with the most GPU-hours, of ${number(total.clusters)}`) },
        table({ label: 'Clusters', columns: clusterColumns, rows: summary.clusters, key: (c) => c.cluster_hash })),
    ];
  }

  const report = live({ signal, draw, every: 60_000, load: (signal) => post('/cost_report/summary', { ...question(filter), limit: listed }, { signal }) });
  const picker = (name, label, options) => select({ 'aria-label': label, onchange: ({ target }) => change({ [name]: target.value }) }, options, filter[name]);
  root.append(pageHead({
    title: 'Usage',
    about: `The time for which clusters and jobs held nodes, busy or not${me.isAdmin ? '' : ', in the workspaces that you may enter'}.`,
    actions: [
      picker('period', 'Period', Object.entries(periods).map(([value, [label]]) => [value, label])),
      picker('who', 'Whose', [['me', 'Mine'], ['all', 'Everyone']]),
      h('button', { onclick: () => attempt(() => download(filter)) }, icon('download'), 'CSV'),
    ],
  }), report.element);
}
