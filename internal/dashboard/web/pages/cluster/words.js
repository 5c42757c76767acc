// What the list and a cluster's own page both say of it.
import { duration } from '../../lib/format.js';

export function autostopOf(cluster) {
  if (cluster.autostop < 0) return 'Off';
  return `${cluster.to_down ? 'Down' : 'Stop'} ${cluster.autostop ? `after ${duration(cluster.autostop * 60)} idle` : 'once idle'}`;
}

/** 2x(gpus=H100:8, cpus=32, mem=128) is "2 nodes of H100:8, 32 CPUs, 128 GB". */
export function sizeOf({ resources_str: text }) {
  const [, nodes, gpus, cpus, memory] = /^(\d+)x\((?:gpus=(.+), )?cpus=(.+), mem=(.+)\)$/.exec(text) ?? [];
  return nodes ? `${nodes === '1' ? '' : `${nodes} nodes of `}${gpus ? `${gpus}, ` : ''}${cpus} CPU${cpus === '1' ? '' : 's'}, ${memory} GB` : text;
}
