// The picture of what is free on each node, and the same as a list.
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { prose } from '../../lib/states.js';
import { pager, table } from '../../lib/table.js';
import { badge } from '../../lib/ui.js';
import { byName, groups } from './nodes.js';

const mostNamed = 24; // a larger group leaves out its nodes' names
const mostCells = 16; // more GPUs than this are one bar, as CPUs are
const pageSize = 25;

const freeOf = (free, total) => `${number(free, 1)} of ${number(total, 1)}`;

function describe({ node, model, total, free }) {
  return [node.name, node.state, total > 0 && amount(node, free, total, ` ${model || 'CPUs'}`), node.partitions.join(', ')].filter(Boolean).join(' · ');
}

function tile(share, named) {
  const { node, model, total, free } = share;
  const props = {
    class: ['gauge', node.out ? 'out' : free === undefined && 'unknown'],
    style: { '--cells': model && total <= mostCells ? total : 1, '--used': `${total > 0 ? 100 - (100 * (free ?? 0)) / total : 100}%` },
  };
  const about = { 'data-node': node.name, 'data-about': describe(share) };
  if (!named) return h('span', { ...props, ...about });
  return h('div', { class: 'node', ...about }, h('span', { class: 'name' }, node.name), h('span', props),
    h('small', { class: node.out && 'toned warn' }, node.out ? node.state : free === undefined ? `${number(total, 1)} in all` : `${freeOf(free, total)} free`));
}

function group({ model, shares, total, free, out, most }) {
  const named = shares.length <= mostNamed;
  const summary = total === 0 ? 'not enrolled' : free === undefined ? `${number(total, 1)} in all; what is free is unknown` : `${freeOf(free, total)} free`;
  const remarks = [count(shares.length, 'node'), shares.length > 1 && free > 0 && `up to ${number(most, 1)} on one`, out > 0 && total > 0 && `${number(out)} out of service`].filter(Boolean);
  return h('div', { class: 'node-group', 'data-key': model, 'data-model': model || 'CPUs' },
    h('div', { class: 'group-head' }, h('h3', null, model || (total > 0 ? 'CPUs' : 'Hosts')), h('span', null, summary), h('small', null, remarks.join(' · '))),
    h('div', named ? { class: 'nodes' } : { class: 'nodes many', role: 'img', 'aria-label': `${count(shares.length, 'node')}, which the list below names` },
      shares.map((share) => tile(share, named))));
}

export const picture = (nodes) => h('div', { class: 'picture' }, groups(nodes).map(group));

export const legend = () => h('div', { class: 'legend muted', 'aria-hidden': true },
  [['Free', '', '0%'], ['In use', '', '100%'], ['Out of service', 'out'], ['Unknown', 'unknown']].map(([label, kind, used]) => h('span', null,
    h('span', { class: ['gauge', kind], style: { '--cells': 1, '--used': used ?? '100%' } }), label)));

/** Returns an element that names the node under the pointer or the finger. It lies outside of what is redrawn. */
export function nodeTip(area) {
  const tip = h('div', { class: 'node-tip', hidden: true, 'aria-hidden': true });
  area.addEventListener('pointerover', ({ target }) => {
    const node = target.closest('[data-about]');
    tip.hidden = !node;
    if (!node) return;
    tip.textContent = node.dataset.about;
    const box = node.getBoundingClientRect();
    const left = Math.min(box.left + (box.width - tip.offsetWidth) / 2, document.documentElement.clientWidth - tip.offsetWidth - 8);
    tip.style.translate = `${scrollX + Math.max(left, 8)}px ${scrollY + box.top - tip.offsetHeight - 6}px`;
  });
  area.addEventListener('pointerleave', ({ pointerType }) => { if (pointerType === 'mouse') tip.hidden = true; });
  return tip;
}

const stateTone = ({ out, state }) => (!out ? 'good' : /down|fail|unreachable|not re/.test(state) ? 'bad' : state === 'joining' ? 'busy' : state === 'not deployed' ? 'idle' : 'warn');

function amount(node, free, total, unit = '') {
  if (!total) return '–';
  return free === undefined || node.out ? `${number(total, 1)}${unit}` : `${freeOf(free, total)}${unit} free`;
}

/** One page of the nodes, with those that are out of service first. actions(node) may add a column. */
export function nodeList({ label, nodes, page, go, actions }) {
  const shown = Math.min(page, Math.ceil(nodes.length / pageSize));
  const rows = nodes.toSorted((a, b) => b.out - a.out || byName(a, b)).slice((shown - 1) * pageSize, shown * pageSize);
  const some = (has) => nodes.some(has);
  return [table({
    label, rows, key: (node) => node.name,
    columns: [
      { label: 'Node', cell: (node) => node.name },
      { label: 'State', cell: (node) => [badge(node.state, stateTone(node)), node.note && h('small', { class: 'why' }, prose(node.note))] },
      some((node) => node.gpus.length) && { label: 'GPUs', cell: (node) => node.gpus.map((g) => amount(node, g.free, g.total, ` ${g.model}`)).join(', ') || '–' },
      { label: 'CPUs', class: 'wide', cell: (node) => amount(node, node.freeCPUs, node.cpus) },
      { label: 'Memory', class: 'wide', cell: (node) => amount(node, node.freeMemory, node.memory, ' GB') },
      some((node) => node.partitions.length) && { label: 'Partitions', class: 'wide', cell: (node) => node.partitions.join(', ') },
      some((node) => node.clusters?.length) && { label: 'Clusters', class: 'wide tenants', cell: (node) => node.clusters.join(', ') },
      actions && { cell: (node) => h('div', { class: 'actions' }, actions(node)) },
    ],
  }), nodes.length > pageSize && pager({ page: shown, size: pageSize, shown: rows.length, total: nodes.length, go })];
}
