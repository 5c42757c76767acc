// The people who may sign in, for admins.
import { get, post } from '../lib/api.js';
import { ask, attempt, toast } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { ago, count, words } from '../lib/format.js';
import { field, searchBox, select } from '../lib/forms.js';
import { icon } from '../lib/icons.js';
import { live } from '../lib/live.js';
import { setQuery } from '../lib/router.js';
import { me } from '../lib/session.js';
import { empty, forbidden } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { card, pageHead, save } from '../lib/ui.js';
import { newPassword, setPassword } from './access/password.js';
import { roleField } from './access/roles.js';

const pageSize = 50;
const maxImportBytes = 4 << 20;

async function add() {
  const done = await ask({
    title: 'Add a user',
    fields: [
      field('Name', h('input', { name: 'username', required: true, autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false' })),
      field('Password', newPassword('password'), 'At least 8 characters. Leave it empty for someone who signs in through a proxy.'),
      roleField('user'),
    ],
    action: 'Add user',
    submit: (values) => post('/users/create', values).then(() => values.username),
  });
  if (done) toast(`Added ${done.result}.`);
}

async function changeRole(person) {
  const own = person.id === me.id;
  const done = await ask({
    title: `Change the role of ${person.name}`,
    text: own ? 'This is you. With a lower role, only another admin can give you this one back.' : 'It holds at once, for their tokens too. A lower role also lowers their service accounts.',
    fields: roleField(person.role),
    action: 'Change role',
    submit: ({ role }) => post('/users/update', { user_id: person.id, role }).then(() => role),
  });
  if (done && own) location.reload();
  else if (done) toast(`The role of ${person.name} is now ${done.result}.`);
}

async function remove(person) {
  const done = await ask({
    title: `Delete ${person.name}?`,
    text: 'Their tokens and service accounts end at once, and their history stays. This cannot be undone.',
    action: 'Delete user',
    danger: true,
    submit: () => post('/users/delete', { user_id: person.id }),
  });
  if (done) toast(`Deleted ${person.name}.`);
}

/** A spreadsheet saves UTF-8, UTF-16 or Windows-1252. The last is a guess. */
function decode(bytes) {
  const [first, second] = bytes;
  const wide = (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : ((first === 0xff && second === 0xfe) || second === 0) && 'utf-16le';
  try {
    return { text: new TextDecoder(wide || 'utf-8', { fatal: true }).decode(bytes) };
  } catch {
    if (wide) throw new Error('The file is damaged or is not text; save it again, as CSV in UTF-8.');
    return { text: new TextDecoder('windows-1252').decode(bytes), guessed: true };
  }
}

async function importList() {
  const done = await ask({
    title: 'Import users',
    text: 'Everyone in the file is added, or nobody is. A password may be empty, or a hash from an export.',
    fields: [
      h('pre', { class: 'sample' }, 'username,password,role\nada,"correct horse, battery",admin\nbo@example.org,,viewer'),
      field('CSV file', h('input', { name: 'file', type: 'file', required: true, accept: '.csv,.tsv,.txt' }), 'Up to 4 MiB and 1,000 passwords.'),
    ],
    action: 'Import',
    submit: async ({ file }) => {
      if (file.size > maxImportBytes) throw new Error('The file is over 4 MiB; split it.');
      const { text, guessed } = decode(new Uint8Array(await file.arrayBuffer()));
      return { guessed, ...await post('/users/import', { csv_content: text }) };
    },
  });
  if (!done) return;
  const { success_count: added, guessed } = done.result;
  toast(`Added ${count(added, 'user')}.${guessed ? ' The file is not UTF-8 and was read as Windows-1252, so check the names.' : ''}`);
}

async function exportList() {
  const { csv_content: text, user_count: people } = await get('/users/export');
  save('users.csv', `\ufeff${text.replace(/^\ufeff/, '')}`, 'text/csv'); // without the mark, Excel garbles accents
  toast(`Exported ${count(people, 'user')}. The file has their passwords’ hashes, so keep it private.`);
}

function signsInBy(person) {
  if (person.local) return person.has_password ? 'Token file, password' : 'Token file';
  return person.has_password ? 'Password' : h('span', { class: 'muted' }, 'No password');
}

export default function usersPage({ root, signal, query }) {
  const head = { title: 'Users', about: 'The people who may sign in. Service accounts are with the tokens.' };
  if (!me.isAdmin) {
    root.append(pageHead({ title: head.title }), forbidden());
    return;
  }
  const only = { name: query.get('name') ?? '', role: query.get('role') ?? '' };
  let page = 1;
  const then = (change, person) => () => change(person).then(() => view.refresh());
  const filter = (change) => {
    setQuery(Object.assign(only, change));
    page = 1;
    view.refresh();
  };
  const action = (label, change, person, tone) => h('button', { class: ['small quiet', tone], 'aria-label': `${label}: ${person.name}`, onclick: then(change, person) }, label);
  const columns = [
    { label: 'Name', class: 'grow', cell: (p) => [h('strong', { title: p.name }, p.name), p.id === me.id && h('span', { class: 'tag' }, 'you')] },
    { label: 'Role', cell: (p) => words(p.role) },
    { label: 'Signs in by', class: 'wide', cell: signsInBy },
    { label: 'Added', class: 'wide', cell: (p) => ago(p.created_at) },
    {
      cell: (p) => h('div', { class: 'actions row-actions' },
        !p.local && action('Role', changeRole, p), action('Password', setPassword, p),
        action('Delete', remove, p, p.local || p.id === me.id ? 'withheld' : 'removes')),
    },
  ];
  const draw = (people) => {
    const found = people.filter((p) => p.name.toLowerCase().includes(only.name.toLowerCase()) && (!only.role || p.role === only.role));
    if (!found.length) return card({}, empty('Nobody matches', 'Change the search or the role, or add the person.'));
    page = Math.min(page, Math.ceil(found.length / pageSize));
    const rows = found.slice((page - 1) * pageSize, page * pageSize);
    return card({ flush: true, class: 'users' }, table({ label: 'Users', columns, rows, key: (p) => p.id }),
      pager({ page, size: pageSize, shown: rows.length, total: found.length, go: (to) => { page = to; view.refresh(); } }));
  };
  const view = live({ signal, every: 15_000, load: (mine) => get('/users', {}, { signal: mine }), draw });
  root.append(
    pageHead({
      ...head,
      actions: [
        h('button', { onclick: then(importList) }, 'Import'),
        h('button', { onclick: () => attempt(exportList) }, 'Export'),
        h('button', { class: 'primary', onclick: then(add) }, icon('plus'), 'Add user'),
      ],
    }),
    h('div', { class: 'toolbar' },
      searchBox('Search by name', only.name, (name) => filter({ name })),
      select({ 'aria-label': 'Role', onchange: ({ target }) => filter({ role: target.value }) },
        [['', 'Every role'], ['admin', 'Admins'], ['user', 'Users'], ['viewer', 'Viewers']], only.role)),
    view.element);
}
