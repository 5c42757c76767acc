// One cluster: what it is doing, and why.
import { post } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { live } from '../lib/live.js';
import { clusterJobLog, logView, provisionLog } from '../lib/logview.js';
import { href, setQuery } from '../lib/router.js';
import { empty } from '../lib/states.js';
import { badge, card, choices, pageHead } from '../lib/ui.js';
import { usageCharts } from '../lib/usagecharts.js';
import { actions } from './cluster/actions.js';
import { events, nodes, overview, phases, queue } from './cluster/parts.js';

const back = { label: 'Clusters', href: href('clusters') };

export default function page({ root, signal, params, query }) {
  // Once it is known, the hash keeps the page on this cluster even if its name is used again.
  let ref = { cluster_name: params.name, cluster_hash: query.get('hash') ?? undefined };
  let chosen = query.get('log') ?? undefined; // a job's id, or 'launch'
  let shown; // names what the log shows
  const [head, charts, middle, logChoice, end] = ['', '', 'stack', '', 'stack'].map((name) => h('div', { class: name }));
  const log = logView({ signal, compact: true });
  const logCard = card({ title: 'Log', beside: logChoice, flush: true }, log.element);
  const details = h('div', { class: 'stack', hidden: true }, charts, middle, logCard, end);

  async function load(signal) {
    try {
      const cluster = await post('/cluster_detail', ref, { signal });
      ref = { cluster_hash: cluster.cluster_hash };
      const [jobs, happened] = await Promise.all([
        post('/queue', ref, { signal }),
        post('/cluster_events', { ...ref, event_type: 'STATUS_CHANGE,DEBUG', include_timestamps: true, limit: 200 }, { signal }),
      ]);
      return { cluster, jobs, happened };
    } catch (error) {
      if (error.status === 403 || error.status === 404) {
        details.hidden = true;
        patch(head, pageHead({ title: params.name, back }));
      }
      throw error;
    }
  }

  function choose(which) {
    chosen = String(which);
    setQuery({ log: chosen });
    view.refresh().then(() => logCard.scrollIntoView({ block: 'nearest' }));
  }

  /** Shows the log that was chosen, or else the latest job's once there is one, and returns that job. */
  function drawLog(cluster, jobs) {
    const latest = jobs.find((job) => job.start_at);
    const job = chosen === 'launch' ? undefined : jobs.find(({ job_id: id }) => String(id) === chosen) ?? latest;
    const wanted = job ? job.job_id : `launch ${cluster.phases[0]?.start}`;
    if (wanted !== shown) {
      shown = wanted;
      log.setRanks(job ? Number.parseInt(job.resources, 10) || 0 : 0);
      log.show(job ? clusterJobLog(cluster.cluster_hash, job.job_id) : provisionLog(cluster.cluster_hash));
    }
    const offered = (job ?? latest)?.job_id;
    patch(logChoice, choices('Which log', [offered && { value: offered, label: `Job ${offered}` }, { value: 'launch', label: 'Launch' }].filter(Boolean), job?.job_id ?? 'launch', choose));
    if (job) chosen = String(job.job_id); // so that a later job does not take the reader's place
    return job;
  }

  function draw({ cluster, jobs, happened }) {
    details.hidden = false;
    patch(head, pageHead({ title: cluster.name, back, beside: badge(cluster.status), actions: actions(cluster) }));
    charts.hidden = !cluster.cluster_ever_up && !cluster.node_list.length;
    if (!charts.hidden && !charts.firstChild) charts.append(usageCharts({ signal, cluster: ref }));
    patch(middle, queue(cluster, jobs, drawLog(cluster, jobs)?.job_id, choose));
    patch(end, h('div', { class: 'columns' }, phases(cluster), nodes(cluster)), events(happened));
    return overview(cluster, jobs);
  }

  const view = live({
    signal, load, draw,
    every: ({ cluster }) => (cluster.status === 'TERMINATED' ? Infinity : 2000),
    gone: () => empty('There is no such cluster', 'Check the name. One that is down is forgotten once its events and logs have expired; its hours stay under Usage.',
      h('a', { class: 'button', href: back.href }, 'Back to the clusters')),
  });
  patch(head, pageHead({ title: params.name, back }));
  root.append(head, view.element, details);
}
