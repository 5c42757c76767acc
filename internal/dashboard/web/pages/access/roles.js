// The roles, for choosing one.
import { h } from '../../lib/dom.js';
import { words } from '../../lib/format.js';

const meanings = {
  viewer: 'Reads, and changes nothing.',
  user: 'Launches and manages their own clusters and jobs.',
  admin: 'Also manages users, workspaces, pools and others’ work.',
};
const roles = Object.keys(meanings);

/** Radio buttons named role, for the roles up to highest. */
export const roleField = (chosen, highest = 'admin') => h('fieldset', { class: 'options' }, h('legend', null, 'Role'),
  roles.slice(0, roles.indexOf(highest) + 1).map((role) => h('label', { class: 'check' },
    h('input', { type: 'radio', name: 'role', value: role, checked: role === chosen }), h('span', null, words(role)), h('small', null, meanings[role]))));
