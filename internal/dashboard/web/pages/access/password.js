// Sets a password: one's own, or as an admin someone else's.
import { post } from '../../lib/api.js';
import { ask, toast } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { field } from '../../lib/forms.js';
import { me, renew } from '../../lib/session.js';

export const newPassword = (name, props) => h('input', { name, type: 'password', minlength: 8, autocomplete: 'new-password', ...props });

/** person is a row of /users. Resolves to whether the password was set. */
export async function setPassword(person) {
  const own = person.id === me.id;
  // The holder of the token file may have forgotten theirs.
  const needsOld = own && person.has_password && (me.token_id || me.credential === 'password' || me.credential === 'proxy');
  const done = await ask({
    title: own ? 'Change your password' : `Set a password for ${person.name}`,
    text: 'Sign-ins made with the old password end. Tokens made on the Tokens page go on working.',
    fields: [
      needsOld && field('Present password', h('input', { name: 'old_password', type: 'password', required: true, autocomplete: 'current-password' })),
      field('New password', newPassword('password', { required: true }), 'At least 8 characters.'),
      field('New password again', newPassword('again', { required: true })),
    ],
    action: 'Set password',
    submit: async ({ again, ...passwords }) => {
      if (again !== passwords.password) throw new Error('The two new passwords differ; type them again.');
      const change = () => post('/users/update', { user_id: person.id, ...passwords });
      await (own && me.credential === 'password' ? renew(change, () => ({ username: person.name, password: again })) : change());
    },
  });
  if (done) toast(own ? 'Your password is changed.' : `The password of ${person.name} is set.`);
  return Boolean(done);
}
