// The dialog that creates or edits a workspace.
import { get, post } from '../../lib/api.js';
import { ask } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { checkbox, field, select } from '../../lib/forms.js';

/** The kinds of infrastructure, by their key in a definition, and the key of their list of sites. */
export const kinds = [
  { key: 'slurm', label: 'Slurm', list: 'allowed_clusters' },
  { key: 'kubernetes', label: 'Kubernetes', list: 'allowed_contexts' },
  { key: 'ssh', label: 'SSH pools', list: 'allowed_node_pools' },
  { key: 'local', label: 'The server itself' },
];

/** The sites that a definition allows of a kind. Undefined is all of them. */
export const allowed = (config, kind) => (config[kind.key]?.disabled ? [] : config[kind.key]?.[kind.list]);

/** Returns a function that finds whom an entry of allowed_users means: it is an id, or a name in any case. */
export function directory(people) {
  const fold = (name) => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const known = new Map(people.flatMap((person) => [[fold(person.name), person], [person.id, person]]));
  return (entry) => known.get(fold(entry));
}

/** The members come first, each under the entry that they have: a name and an id do not mean the same. */
function membersField(config, people) {
  const find = directory(people);
  const entries = config.allowed_users ?? [];
  const members = new Set(entries.map(find));
  const rows = [
    ...entries.map((entry) => checkbox([find(entry)?.name ?? entry, !find(entry) && h('small', null, 'no such user now')], { name: 'member', value: entry, checked: true })),
    ...people.filter((person) => !members.has(person) && person.role !== 'admin').map((person) => checkbox(person.name, { name: 'member', value: person.id })),
  ];
  const oninput = ({ target }) => {
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
  };
  return h('fieldset', { class: 'options', hidden: !config.private }, h('legend', null, 'Members'),
    rows.length > 8 && h('input', { type: 'search', placeholder: 'Find a person', 'aria-label': 'Find a person', oninput, onkeydown: (event) => { if (event.key === 'Enter') event.preventDefault(); } }),
    rows.length ? h('div', { class: 'members' }, rows) : h('p', { class: 'muted' }, 'There is nobody to add yet. Add people on the Users page.'),
    h('small', null, 'Admins may always enter.'));
}

function kindField(config, kind, sites) {
  const names = allowed(config, kind);
  const choice = !names ? 'all' : names.length ? 'some' : 'none';
  const known = sites.filter(({ infra }) => infra.startsWith(`${kind.key}/`)).map(({ name }) => name);
  const list = kind.list && h('input', {
    name: kind.list, value: names?.join(', '), hidden: choice !== 'some', required: choice === 'some', 'aria-label': `Allowed on ${kind.label}`,
    placeholder: known.length ? `Such as ${known.slice(0, 3).join(', ')}` : 'Names, with commas between', autocomplete: 'off', spellcheck: 'false',
  });
  const onchange = ({ target }) => {
    if (list) list.hidden = !(list.required = target.value === 'some');
  };
  const options = list ? [['all', 'All'], ['some', 'Only these'], ['none', 'None']] : [['all', 'Allowed'], ['none', 'Not allowed']];
  return h('div', { class: 'kind' }, h('span', null, kind.label), select({ name: kind.key, 'aria-label': kind.label, onchange }, options, choice), list);
}

function definition(data, before) {
  const config = data.has('private') ? { private: true, allowed_users: data.getAll('member') } : {};
  for (const kind of kinds) {
    if (data.get(kind.key) === 'none') config[kind.key] = { disabled: true };
    if (data.get(kind.key) !== 'some') continue;
    const text = data.get(kind.list);
    const was = allowed(before, kind); // one of which may have a comma
    config[kind.key] = { [kind.list]: text === was?.join(', ') ? was : text.split(',').map((name) => name.trim()).filter(Boolean) };
  }
  return config;
}

/** Without a name, it creates one. Resolves to the name if it was saved. */
export async function editWorkspace(name) {
  // Read anew, as saving replaces the whole definition. The sites are only a hint.
  const [all, people, sites] = await Promise.all([get('/workspaces'), get('/users'), get('/sites').catch(() => [])]);
  const config = name ? all[name] : {};
  if (!config) throw new Error(`The workspace ${name} has been deleted.`);
  const members = membersField(config, people);
  const done = await ask({
    title: name ? `Edit ${name}` : 'New workspace',
    wide: true,
    fields: [
      !name && field('Name', h('input', { name: 'name', required: true, maxlength: 63, autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false' }),
        'Letters, digits, dots, dashes and underscores.'),
      checkbox('Private: only its members may enter, and see what runs there', { name: 'private', checked: config.private, onchange: ({ target }) => { members.hidden = !target.checked; } }),
      members,
      h('fieldset', { class: 'options' }, h('legend', null, 'Infrastructure'), kinds.map((kind) => kindField(config, kind, sites)),
        h('small', null, 'Sites are tried in the order listed. What already runs on one that you take away goes on.')),
    ],
    action: name ? 'Save' : 'Create',
    submit: async (values, form) => {
      await post(name ? '/workspaces/update' : '/workspaces/create', { workspace_name: name ?? values.name, config: definition(new FormData(form), config) });
      return name ?? values.name;
    },
  });
  return done?.result;
}
