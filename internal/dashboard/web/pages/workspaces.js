// Who may use which infrastructure, for admins.
import { get, post } from '../lib/api.js';
import { ask, attempt, toast } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { icon } from '../lib/icons.js';
import { live } from '../lib/live.js';
import { me } from '../lib/session.js';
import { forbidden } from '../lib/states.js';
import { table } from '../lib/table.js';
import { card, pageHead } from '../lib/ui.js';
import { allowed, directory, editWorkspace, kinds } from './workspaces/form.js';

const maxNamed = 6;
const muted = (text) => h('span', { class: 'muted' }, text);

function members(config, find) {
  if (!config.private) return muted('Everyone');
  const names = (config.allowed_users ?? []).map((entry) => find(entry)?.name ?? entry);
  if (!names.length) return 'Only admins';
  return [names.slice(0, maxNamed).join(', '), names.length > maxNamed && muted(` and ${names.length - maxNamed} more`)];
}

function infrastructure(config) {
  if (kinds.every((kind) => !allowed(config, kind))) return muted('All');
  const places = kinds.flatMap((kind) => allowed(config, kind)?.map((site) => `${kind.key}/${site}`) ?? (kind.list ? `${kind.key}/*` : kind.key));
  return places.length ? h('span', { class: 'places' }, places.map((place) => h('code', null, place))) : 'None';
}

async function edit(name) {
  const saved = await editWorkspace(name);
  if (saved) toast(`Saved the workspace ${saved}.`);
}

async function remove(name) {
  const done = await ask({
    title: `Delete ${name}?`,
    text: 'It must have no clusters, unfinished jobs or volumes. Its history stays, as private as it was.',
    action: 'Delete workspace',
    danger: true,
    submit: () => post('/workspaces/delete', { workspace_name: name }),
  });
  if (done) toast(`Deleted the workspace ${name}.`);
}

export default function workspacesPage({ root, signal }) {
  const title = 'Workspaces';
  if (!me.isAdmin) {
    root.append(pageHead({ title }), forbidden('This page is for admins. `aloft workspaces list` shows the workspaces that you may enter.'));
    return;
  }
  const then = (change, name) => () => attempt(() => change(name)).then(() => view.refresh());
  const action = (label, change, name, tone) => h('button', { class: ['small quiet', tone], 'aria-label': `${label}: ${name}`, onclick: then(change, name) }, label);
  const draw = ([all, people]) => {
    const find = directory(people);
    return card({ flush: true, class: 'workspaces' }, table({
      label: title,
      rows: Object.entries(all).map(([name, config]) => ({ ...config, name })),
      key: (w) => w.name,
      columns: [
        { label: 'Name', cell: (w) => [h('strong', { class: 'clipped', title: w.name }, w.name), w.private && h('span', { class: 'tag' }, 'private')] },
        { label: 'Members', class: 'wrap wide', cell: (w) => members(w, find) },
        { label: 'Infrastructure', class: 'wrap', cell: infrastructure },
        {
          cell: (w) => h('div', { class: 'actions row-actions' }, w.from_settings
            ? h('small', { title: 'Change it in the server’s config.yaml, and restart the server.' }, 'Set in config.yaml')
            : [action('Edit', edit, w.name), w.name !== 'default' && action('Delete', remove, w.name, 'removes')]),
        },
      ],
    }));
  };
  const view = live({ signal, every: 15_000, draw, load: (mine) => Promise.all(['/workspaces', '/users'].map((path) => get(path, {}, { signal: mine }))) });
  root.append(pageHead({
    title,
    about: 'Who may use which infrastructure. Every cluster, job and volume is in one.',
    actions: h('button', { class: 'primary', onclick: then(edit) }, icon('plus'), 'New workspace'),
  }), view.element);
}
