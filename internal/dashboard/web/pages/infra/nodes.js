// What the routes say of nodes and hosts, in one shape for the picture and the list.
//
// A node is {name, state, out, note, partitions, cpus, freeCPUs, memory, freeMemory, gpus: [{model, total, free}]}.
// One that is out takes no new work. What is free is undefined where the site does not tell.

const known = (n) => (n >= 0 ? n : undefined);
const gpusOf = (row) => row.gpus.map((g) => ({ model: g.gpu_type, total: g.total_gpus, free: known(g.free_gpus) }));

const slurmStates = { alloc: 'full', comp: 'finishing', drain: 'drained', drng: 'draining', maint: 'maintenance', mix: 'partly used', plnd: 'planned', resv: 'reserved', unk: 'unknown' };
const slurmMarks = { '*': 'not responding', '~': 'powered down', '#': 'powering up', '%': 'powering down', $: 'maintenance', '@': 'to be rebooted' };
const kubernetesStates = { Ready: 'ready', NotReady: 'not ready', SchedulingDisabled: 'cordoned' };

function plainState(state) {
  const [, word, mark] = /^([a-z]+)(\W?)$/.exec(state) ?? [];
  if (word) return [slurmStates[word] ?? word, slurmMarks[mark]].filter(Boolean).join(', ');
  return state.split(',').map((part) => kubernetesStates[part] ?? part).join(', ').replace(/^ready, /, '');
}

/** From a row of /capacity. */
export const fromCapacity = (row) => ({
  name: row.node_name, state: plainState(row.node_state), out: Boolean(row.down) || row.node_state.includes('SchedulingDisabled'),
  partitions: row.partitions, cpus: row.vcpu_count, freeCPUs: row.cpu_free, memory: row.memory_gb, freeMemory: row.memory_free_gb, gpus: gpusOf(row),
});

/** From a pool's host. */
export const fromHost = (host) => ({
  name: host.name, state: host.state, out: host.state !== 'ready', note: [host.trouble, ...host.warnings].filter(Boolean).join('\n'),
  partitions: [], cpus: host.cpu_count, freeCPUs: host.cpu_free, memory: host.memory_gb, freeMemory: host.memory_free_gb, gpus: gpusOf(host),
  clusters: host.clusters, drained: host.drained,
});

const collator = new Intl.Collator('en', { numeric: true });
export const byName = (a, b) => collator.compare(a.name, b.name);

export const matches = (node, text) => [node.name, node.state, ...node.partitions, ...node.gpus.map((g) => g.model)]
  .some((word) => word.toLowerCase().includes(text.toLowerCase()));

/**
 * Sorts nodes into a group for each GPU model, and one for those without: {model, shares, total, free, out, most}.
 * A share is {node, total, free}. A group's free is undefined if any of its nodes' is.
 */
export function groups(nodes) {
  const shares = nodes.toSorted(byName).flatMap((node) => (node.gpus.length > 0 ? node.gpus : [{ model: '', total: node.cpus, free: node.freeCPUs }])
    .map(({ model, total, free }) => ({ node, model, total, free: node.out ? 0 : free })));
  const sum = (list, field) => list.reduce((n, share) => n + share[field], 0);
  return [...Map.groupBy(shares, (share) => share.model)]
    .map(([model, list]) => ({
      model, shares: list, total: sum(list, 'total'), free: known(sum(list, 'free')),
      out: list.filter((share) => share.node.out).length, most: list.reduce((n, share) => Math.max(n, share.free ?? 0), 0),
    }))
    .sort((a, b) => !a.model - !b.model || b.total - a.total || collator.compare(a.model, b.model));
}
