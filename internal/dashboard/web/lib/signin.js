// The way in: by the link that `aloft dashboard` makes, a password or a token.
import { keyName } from './api.js';
import { h } from './dom.js';
import { field, form } from './forms.js';
import { logo } from './icons.js';
import { identify, me, renewed, server, signIn } from './session.js';
import { prose } from './states.js';

const endedFlag = 'aloft.ended';
const linkCode = () => new URLSearchParams(location.hash.slice(1)).get('code');

/** Resolves once somebody is signed in. */
export async function signedIn() {
  // A link that is pasted into an open tab changes only the fragment.
  addEventListener('hashchange', () => linkCode() && location.reload());
  let problem = sessionStorage.getItem(endedFlag) && 'Your session has ended. Sign in again to go on where you were.';
  sessionStorage.removeItem(endedFlag);
  const code = linkCode();
  if (code) {
    history.replaceState(null, '', location.pathname + location.search);
    await signIn({ code }).catch((error) => { problem = error.message; });
  }
  if (!await identify()) await new Promise((resolve) => { ask(problem, resolve); });
  addEventListener('aloft:unauthorized', async () => {
    await renewed();
    if (await identify().catch(() => true)) return;
    sessionStorage.setItem(endedFlag, 'yes');
    location.reload();
  });
  // All tabs share a session, so a sign-in in another may change who this one acts as.
  const { id, role } = me;
  addEventListener('storage', async ({ key, newValue }) => {
    if (key === keyName && newValue && await identify().catch(() => false) && (me.id !== id || me.role !== role)) location.reload();
  });
}

function ask(problem, done, byToken = !server.passwords) {
  const fields = byToken
    ? [field('Token', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'off' }), '`aloft api token` prints yours.')]
    : [
      field('Name', h('input', { name: 'username', required: true, autocomplete: 'username', autocapitalize: 'none', spellcheck: 'false' })),
      field('Password', h('input', { name: 'password', type: 'password', required: true, autocomplete: 'current-password' })),
    ];
  const other = server.passwords && h('button', { type: 'button', class: 'quiet', onclick: () => ask('', done, !byToken) }, byToken ? 'Use a password' : 'Use a token');
  document.title = 'Sign in · Aloft';
  document.body.replaceChildren(h('main', { class: 'sign-in' },
    h('h1', { class: 'brand' }, logo(), 'Sign in to Aloft'),
    problem && h('p', { class: 'notice warn', role: 'alert' }, prose(problem)),
    h('div', { class: 'card' }, h('div', { class: 'card-body' },
      form({ fields, action: 'Sign in', beside: other, submit: (values) => signIn(values).then(done) }))),
    h('p', { class: 'muted' }, prose('Or run `aloft dashboard`, which opens this page signed in.'))));
  document.querySelector('input').focus();
}
