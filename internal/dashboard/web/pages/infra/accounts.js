// A person's own account on a Slurm site.
import { call } from '../../lib/api.js';
import { ask, dialog, toast } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { checkbox, field, form } from '../../lib/forms.js';
import { logIn } from '../../lib/logins.js';
import { prose } from '../../lib/states.js';
import { copyable } from '../../lib/ui.js';

const pathOf = (login) => `/logins/${encodeURIComponent(login.site)}`;
const put = async (login, body) => (await call('PUT', pathOf(login), { body })).json();
const name = (props) => h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props });

/** Asks for the account's name, and goes on to its key and the first login. login is a row of /logins. */
export async function nameAccount(login, changed) {
  const saved = await ask({
    title: `Your account on ${login.site}`, action: 'Continue',
    text: 'Your jobs, files and accounting there are then your own. The server makes a key for the account, and never stores a password or a code.',
    fields: [
      field('User name on the site', name({ name: 'user', required: true, value: login.user })),
      field('User name on its jump hosts', name({ name: 'jump_user', value: login.jump_user }), 'Only if it differs.'),
    ],
    submit: ({ user, jump_user: jumpUser }) => put(login, { user: user.trim(), jump_user: jumpUser.trim() }),
  });
  if (!saved) return;
  changed();
  showAccount(saved.result, changed);
}

/** Shows the account's key, and all that can be done with the account. */
export function showAccount(login, changed) {
  const instead = (label, action, danger) => h('button', { type: 'button', class: ['small', danger && 'danger'], onclick: () => { element.close(); action(); } }, label);
  const confirm = async (question, then) => {
    const done = await ask(question);
    if (!done) return;
    changed();
    then(done.result);
  };
  const element = dialog({ title: `${login.user} on ${login.site}` },
    h('p', null, prose('Log in with your password, or first add this key to `~/.ssh/authorized_keys` there and on any jump host.')),
    copyable(login.public_key, 'public key'),
    h('div', { class: 'actions' },
      instead('Change the name', () => nameAccount(login, changed)),
      instead('New key', () => confirm({
        title: 'Replace your key?', action: 'Replace it', danger: true, text: 'The old key is destroyed. Install the new one on the site, and delete the old line.',
        submit: () => put(login, { rotate_key: true }),
      }, (rotated) => showAccount(rotated, changed))),
      instead('Log out', () => confirm({
        title: `Log out of ${login.site}?`, action: 'Log out', text: 'Jobs go on. Where the key alone gets in, the connection is made again when it is needed.',
        submit: () => call('POST', `${pathOf(login)}/logout`),
      }, () => toast(`Logged out of \`${login.site}\`.`))),
      instead('Remove', () => confirm({
        title: `Remove your account on ${login.site}?`, action: 'Remove it', danger: true, text: 'The server forgets it and destroys its key. Nothing changes on the site.',
        submit: () => call('DELETE', pathOf(login)),
      }, () => toast(`Removed your account on \`${login.site}\`.`)), true)),
    form({
      fields: checkbox('Once logged in, add the key there for me', { name: 'install' }), action: 'Log in',
      submit: ({ install }) => {
        element.close();
        logIn(login.infra, Boolean(install));
      },
    }));
  element.querySelector('[type=submit]').focus();
}
