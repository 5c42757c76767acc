// Personal tokens and service accounts: one's own, and for admins everyone's.
import { get, post } from '../lib/api.js';
import { ask, dialog, toast } from '../lib/dialogs.js';
import { h } from '../lib/dom.js';
import { ago, count, moment, now, words } from '../lib/format.js';
import { checkbox, field, searchBox, select } from '../lib/forms.js';
import { icon } from '../lib/icons.js';
import { live } from '../lib/live.js';
import { setQuery } from '../lib/router.js';
import { me, renew } from '../lib/session.js';
import { empty, prose } from '../lib/states.js';
import { pager, table } from '../lib/table.js';
import { badge, card, copyable, pageHead } from '../lib/ui.js';
import { setPassword } from './access/password.js';
import { roleField } from './access/roles.js';

const pageSize = 25;
const day = 86_400;

const expired = (token) => Boolean(token.expires_at) && token.expires_at < now();

const personal = {
  path: '/users/tokens', title: 'Personal tokens', noun: 'token',
  about: 'A personal token acts as you, from the CLI on another machine or from a script.',
};
const service = {
  path: '/users/service-account-tokens', title: 'Service accounts', noun: 'service account',
  about: 'A service account has its own name, role and jobs, for CI and other automation.',
};

const outlastsMe = (end) => Boolean(me.expires_at) && (!end || end > me.expires_at);

/** No token may outlast the credential that makes it. Given a token, it offers first to keep its end. */
function lifeField(token) {
  const lives = [7, 30, 90, 365].filter((days) => !outlastsMe(now() + days * day)).map((days) => [days, `In ${count(days, 'day')}`]);
  const usual = lives.some(([days]) => days === 90) ? 90 : undefined;
  const keeps = token && !outlastsMe(token.expires_at) && !expired(token);
  if (keeps) lives.unshift(['', `As now: ${token.expires_at ? moment(token.expires_at) : 'never'}`]);
  if (me.expires_at) lives.push(['mine', `With this sign-in: ${moment(me.expires_at)}`]);
  else lives.push([0, 'Never']);
  return field('Expires', select({ name: 'days' }, lives, keeps ? '' : usual ?? lives.at(-1)[0]));
}

function reveal(made) {
  const element = dialog({ title: `The secret of ${made.token_name}`, wide: true },
    h('p', { class: 'notice warn' }, 'Copy it now. It cannot be shown again.'),
    h('div', { class: 'secret' }, copyable(made.token, 'token')),
    h('p', { class: 'muted' }, prose(`Send it as \`Authorization: Bearer …\`, or set \`ALOFT_TOKEN\` to it and \`ALOFT_ENDPOINT\` to \`${location.origin}\`.`)),
    h('div', { class: 'actions end' }, h('button', { class: 'primary', onclick: () => element.close() }, 'Done')));
}

async function create(kind) {
  const done = await ask({
    title: `New ${kind.noun}`,
    text: kind.about,
    fields: [
      field('Name', h('input', { name: 'name', required: true, maxlength: 63, autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false' }),
        'Letters, digits, dots, dashes and underscores.'),
      lifeField(),
      kind === service ? roleField(me.canAct ? 'user' : 'viewer', me.role) : me.canAct && checkbox('Read-only', { name: 'reads' }),
    ],
    action: 'Create',
    submit: ({ name, days, role, reads }) => post(kind.path, { token_name: name, expires_in_days: days === 'mine' ? null : Number(days), role, read_only: Boolean(reads) }),
  });
  if (done) reveal(done.result);
}

async function rotate(kind, token) {
  const done = await ask({
    title: `Rotate ${token.token_name}?`,
    text: 'It gets a new secret, and the old one stops working at once.',
    fields: lifeField(token),
    action: 'Rotate',
    submit: ({ days }) => {
      // Here null keeps the token's end, so ours is worked out, less a minute for the clocks.
      const life = days === 'mine' ? (me.expires_at - now() - 60) / day : days ? Number(days) : null;
      const change = () => post(`${kind.path}/rotate`, { token_id: token.token_id, expires_in_days: life });
      return token.token_id === me.token_id ? renew(change, (made) => ({ token: made.token })) : change();
    },
  });
  if (done) reveal(done.result);
}

async function revoke(kind, token) {
  const done = await ask({
    title: `Revoke ${token.token_name}?`,
    text: token.token_id === me.token_id ? 'You are signed in with it, so this signs you out.' : 'Whatever uses it is refused at once. This cannot be undone.',
    action: 'Revoke',
    danger: true,
    submit: () => post(`${kind.path}/delete`, { token_id: token.token_id }),
  });
  if (done) toast(done.result.message);
}

async function changeRole(kind, token) {
  const done = await ask({
    title: `Change the role of ${token.token_name}`,
    text: 'A service account cannot have a higher role than its creator.',
    fields: roleField(token.role, me.role),
    action: 'Change role',
    submit: ({ role }) => post(`${kind.path}/update-role`, { token_id: token.token_id, role }),
  });
  if (done) toast(done.result.message);
}

function expiry(token) {
  const at = token.expires_at;
  if (!at) return h('span', { class: 'muted' }, 'Never');
  return expired(token) ? badge('expired', 'bad') : h('span', { class: at - now() < 3 * day && 'warn toned' }, ago(at));
}

async function load(signal) {
  const tokens = await get(personal.path, {}, { signal }); // first, as it has the server save when each token was last used
  const [accounts, people, health] = await Promise.all([service.path, '/users', '/api/health'].map((path) => get(path, {}, { signal })));
  return { tokens, accounts, person: people.find(({ id }) => id === me.id), takesAccounts: health.service_account_token_enabled };
}

export default function tokensPage({ root, signal, query }) {
  const only = { name: query.get('name') ?? '', whose: query.get('whose') ?? '' };
  const pages = new Map();
  const then = (change, ...args) => () => change(...args).then(() => view.refresh());
  const filter = (change) => {
    setQuery(Object.assign(only, change));
    pages.clear();
    view.refresh();
  };

  function columns(kind, manages) {
    const action = (label, change, token, tone) => h('button', { class: ['small quiet', tone], 'aria-label': `${label}: ${token.token_name}`, onclick: then(change, kind, token) }, label);
    return [
      { label: 'Name', class: 'grow', cell: (t) => [h('strong', { title: t.token_name }, t.token_name), t.token_id === me.token_id && h('span', { class: 'tag' }, 'this sign-in'),
        me.isAdmin && expired(t) && h('span', { class: 'narrow bad toned' }, 'Expired')] },
      me.isAdmin && { label: kind === service ? 'Creator' : 'Owner', cell: (t) => h('span', { class: 'clipped', title: t.creator_name }, t.creator_name) },
      { label: 'Role', class: 'wide', cell: (t) => words(t.role) },
      { label: 'Created', class: 'wide', cell: (t) => ago(t.created_at) },
      { label: 'Last used', class: 'wide', cell: (t) => ago(t.last_used_at) },
      { label: 'Expires', class: me.isAdmin && 'wide', cell: expiry },
      manages && {
        cell: (t) => h('div', { class: 'actions row-actions' },
          kind === service && me.canAct && action('Role', changeRole, t),
          (kind === service || t.creator_user_hash === me.id) && action('Rotate', rotate, t),
          action('Revoke', revoke, t, 'removes')),
      },
    ];
  }

  function list(kind, all, manages, creates) {
    const text = only.name.toLowerCase();
    const found = all.filter((t) => (!only.whose || t.creator_user_hash === me.id) && `${t.token_name}\n${t.creator_name}`.toLowerCase().includes(text));
    const page = Math.min(pages.get(kind) ?? 1, Math.ceil(found.length / pageSize));
    const rows = found.slice((page - 1) * pageSize, page * pageSize);
    const none = all.length ? empty('None matches', 'Change the search.') : empty(`No ${kind.title.toLowerCase()}`, kind.about);
    return card({ title: kind.title, flush: true, class: 'tokens', actions: creates && h('button', { onclick: then(create, kind) }, icon('plus'), `New ${kind.noun}`) },
      found.length ? table({ label: kind.title, columns: columns(kind, manages), rows, key: (t) => t.token_id }) : none,
      found.length > pageSize && pager({ page, size: pageSize, shown: rows.length, total: found.length, go: (to) => { pages.set(kind, to); view.refresh(); } }));
  }

  function draw({ tokens, accounts, person, takesAccounts }) {
    const manages = Boolean(person) && !me.read_only;
    return [
      !manages && h('p', { class: 'notice info' }, `You are signed in with ${person ? 'a read-only token' : 'a service account'}, which cannot manage tokens. To do that, sign in another way.`),
      list(personal, tokens, manages, manages),
      (takesAccounts || accounts.length > 0) && list(service, accounts, manages, manages && takesAccounts),
      (person?.has_password || me.isAdmin) && person && card({ title: 'Your password', actions: h('button', { onclick: then(setPassword, person) }, person.has_password ? 'Change password' : 'Set a password') },
        h('p', { class: 'muted' }, prose(`${person.has_password ? 'It signs' : 'You have none. One would sign'} you in here, and with \`aloft api login\`.`))),
    ];
  }

  const view = live({ signal, every: 15_000, load, draw });
  root.append(pageHead({ title: 'Tokens', about: 'Credentials for the CLI, scripts and CI. A secret is shown only once.' }));
  if (me.isAdmin) {
    root.append(h('div', { class: 'toolbar' },
      searchBox('Search by name or owner', only.name, (name) => filter({ name })),
      select({ 'aria-label': 'Whose', onchange: ({ target }) => filter({ whose: target.value }) }, [['', 'Everyone'], ['mine', 'Only mine']], only.whose)));
  }
  root.append(view.element);
}
