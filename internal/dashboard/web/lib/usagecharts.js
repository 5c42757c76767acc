// A cluster's use of CPUs, memory and GPUs over time.
import { post } from './api.js';
import { lineChart } from './chart.js';
import { h, patch } from './dom.js';
import { count, duration, number } from './format.js';
import { select } from './forms.js';
import { live } from './live.js';
import { empty } from './states.js';
import { card, choices } from './ui.js';

const spans = [{ value: 900, label: '15m' }, { value: 3600, label: '1h' }, { value: 86400, label: '24h' }, { value: 0, label: 'All' }];

const measures = [
  { key: 'gpu_percent', label: 'GPU', tone: 'good', unit: '%', limit: () => 100 },
  { key: 'gpu_memory_gb', label: 'GPU memory', tone: 'good', unit: ' GB', limit: (usage) => usage.gpu_memory_gb },
  { key: 'cpus', label: 'CPUs', tone: 'info', unit: '', limit: (usage) => usage.cpus },
  { key: 'memory_gb', label: 'Memory', tone: 'busy', unit: ' GB', limit: (usage) => usage.memory_gb },
];

const figure = (x) => number(x, x < 10 ? 2 : x < 50 ? 1 : 0);

function charts(usage, chosen, choose) {
  const { step, points: all } = usage;
  return measures.map(({ key, label, tone, unit, limit: limitOf }) => {
    const points = all.filter((p) => p[key]).map((p) => ({ time: p.time, ...p[key] }));
    const limit = limitOf(usage);
    const describe = (p) => [
      h('strong', null, figure(p.mean), unit === '%' && unit), unit !== '%' && `${limit ? ` of ${figure(limit)}` : ''}${unit}`,
      figure(p.min) !== figure(p.max) && ` (${figure(p.min)}–${figure(p.max)})`,
    ];
    return points.length > 0 && lineChart({ label, tone, points, step, limit, describe, chosen, choose, from: all[0].time, to: all.at(-1).time + step });
  });
}

function footnote(usage, node) {
  return [
    `Each point is a mean over ${duration(usage.step)}.`,
    usage.nodes > 1 && node === undefined && `The line is the average of the ${count(usage.nodes, 'node')}, and the band runs from the least busy to the most.`,
    usage.gpus > 0 && !usage.points.some((p) => p.gpu_percent) && 'The GPUs gave no readings: the node needs nvidia-smi, amd-smi or rocm-smi on its PATH.',
  ].filter(Boolean).join(' ');
}

/**
 * Returns a card that keeps itself up to date until the signal ends; keep it outside of what is patched.
 * cluster is {cluster_hash} or {cluster_name}. beside goes next to its title.
 */
export function usageCharts({ signal, cluster, beside }) {
  const asked = { seconds: 0, node: undefined };
  const controls = h('div', { class: 'actions' });
  const grid = h('div', { class: 'charts' });
  let usage;
  let chosen;
  const choose = (time) => {
    if (time === chosen) return;
    chosen = time;
    patch(grid, charts(usage, chosen, choose));
  };
  const change = (changes) => {
    Object.assign(asked, changes);
    view.refresh();
  };
  const view = live({
    signal,
    every: (last) => (last.points.length ? 10_000 : 3000),
    load: (signal) => post('/cluster_usage', { ...cluster, ...asked }, { signal }),
    gone: () => empty('No samples', 'The cluster has expired, and its samples with it.'),
    draw: (loaded) => {
      usage = loaded;
      const ranks = Array.from({ length: usage.nodes }, (_, rank) => [rank, rank ? `worker${rank}` : 'head']);
      const narrowed = asked.seconds > 0 || asked.node !== undefined;
      patch(controls, (usage.points.length > 0 || narrowed) && [
        usage.nodes > 1 && select({ 'aria-label': 'Node', onchange: ({ target }) => change({ node: target.value ? Number(target.value) : undefined }) }, [['', 'All nodes'], ...ranks], asked.node ?? ''),
        choices('Period', spans, asked.seconds, (seconds) => change({ seconds })),
      ]);
      patch(grid, charts(usage, chosen, choose));
      if (usage.points.length) return h('small', null, footnote(usage, asked.node));
      return narrowed ? empty('No samples here', 'Choose a longer period, or all nodes.')
        : empty('No samples', 'The first come a few seconds after the nodes are up, and are kept for a week by default. Nodes on macOS, or launched by an older Aloft, give none.');
    },
  });
  return card({ title: 'Use', beside, actions: controls, class: 'usage-charts' }, grid, view.element);
}
