// The pane that charts what an attempt used of its nodes.
import { h, patch } from '../../lib/dom.js';
import { select } from '../../lib/forms.js';
import { href } from '../../lib/router.js';
import { empty } from '../../lib/states.js';
import { usageCharts } from '../../lib/usagecharts.js';

export function use(first, signal) {
  const element = h('div', null, empty('It has had no nodes', 'Its use of GPUs, CPUs and memory is charted here once it runs.'));
  const picker = h('div', { class: 'actions' });
  let open = new AbortController();
  let chosen; // a cluster's hash; without one, the latest attempt is shown
  let shown;
  function update(job) {
    const attempts = job.tasks.flatMap((task) => task.attempts.filter((a) => a.nodes.length)
      .map((a) => [a.cluster_hash, `${job.tasks.length > 1 ? `${task.task_name}, attempt` : 'Attempt'} ${a.number}`]));
    const hash = chosen ?? attempts.at(-1)?.[0];
    if (!hash) return;
    patch(picker,
      attempts.length > 1 && select({ 'aria-label': 'Attempt', 'data-key': attempts.length, onchange: ({ target }) => { chosen = target.value; update(job); } }, attempts, hash),
      h('a', { href: `${href('clusters', job.tasks[0].job_name)}?hash=${encodeURIComponent(hash)}` }, 'Its cluster'));
    if (hash === shown) return;
    shown = hash;
    open.abort();
    open = new AbortController();
    const focused = picker.contains(document.activeElement) && document.activeElement;
    element.replaceChildren(usageCharts({ signal: AbortSignal.any([signal, open.signal]), cluster: { cluster_hash: hash }, beside: picker }));
    if (focused) focused.focus();
  }
  update(first);
  return { element, update };
}
