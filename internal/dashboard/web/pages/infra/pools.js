// What an admin can do with a node pool and its hosts. Each calls changed afterwards.
import { call, post } from '../../lib/api.js';
import { ask, attempt, toast } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { checkbox } from '../../lib/forms.js';
import { followInDialog } from '../../lib/request.js';
import { editPool } from './poolform.js';

const pathOf = (name) => `/ssh_node_pools/${encodeURIComponent(name)}`;

const deploy = (name) => followInDialog({ title: `Deploying ${name}`, path: `${pathOf(name)}/deploy`, stay: true, retry: true, cancel: 'Stop deploying' });

async function define(pool, changed) {
  const saved = await editPool(pool);
  changed();
  if (saved?.deploy) await deploy(saved.name);
  else if (saved) toast(`Saved \`${saved.name}\`. It takes effect at the next deploy.`);
}

/** Takes down a pool, or one of its hosts. */
async function tearDown(pool, host) {
  const what = host?.name ?? pool.pool_name;
  const clusters = [...new Set((host ? [host] : pool.hosts).flatMap((each) => each.clusters))];
  const asked = await ask({
    title: `Tear down ${what}?`, action: 'Tear down', danger: true,
    text: `This removes Aloft's files and processes from ${host ? 'that host' : count(pool.hosts.length, 'host')}, and the checkpoints in its folder. The definition stays, so a deploy brings it back.`,
    fields: [
      clusters.length > 0 && h('p', { class: 'notice warn' }, `In use by ${clusters.join(', ')}. Unless you force it, nothing changes.`),
      checkbox('Force: take clusters down, move managed jobs, and forget silent hosts', { name: 'force' }),
    ],
    submit: ({ force }) => Boolean(force),
  });
  if (asked) await followInDialog({ title: `Tearing down ${what}`, path: `${pathOf(pool.pool_name)}/down`, body: { force: asked.result, hosts: host && [host.name] }, stay: true });
}

const forget = (name) => ask({
  title: `Delete ${name}?`, action: 'Delete', danger: true, text: 'The server forgets its definition and passwords. Keys that were sent stay.',
  submit: () => call('DELETE', pathOf(name)),
});

const button = (label, action, changed, style) => h('button', { class: style, 'data-key': label, onclick: () => attempt(action).then(changed) }, label);

export const addPoolButton = (changed) => button('Add a pool', () => define(undefined, changed), changed, 'primary');

export const poolActions = (pool, changed) => [
  pool.source && button(pool.deployed ? 'Deploy again' : 'Deploy', () => deploy(pool.pool_name), changed, ['small', !pool.deployed && 'primary']),
  pool.source && button('Edit', () => define(pool, changed), changed, 'small'),
  pool.deployed && button('Tear down', () => tearDown(pool), changed, 'small danger'),
  !pool.deployed && pool.source === 'api' && button('Delete', () => forget(pool.pool_name), changed, 'small danger'),
];

export const hostActions = (pool, host, changed) => host.state !== 'not deployed' && [
  host.state !== 'leaving' && button(host.drained ? 'Undrain' : 'Drain', () => post(`${pathOf(pool.pool_name)}/drain`, { hosts: [host.name], undo: host.drained }), changed, 'small quiet'),
  button('Remove', () => tearDown(pool, host), changed, 'small quiet'),
];
