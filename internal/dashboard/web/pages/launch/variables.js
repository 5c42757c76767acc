// Rows of environment variables and secrets, laid over the file's as --env and --secret are.
import { h } from '../../lib/dom.js';
import { icon } from '../../lib/icons.js';

/** Returns {element, values(), prompt(unset)}. */
export function variables(changed) {
  const list = h('div', { class: 'variables' });
  const rows = new Set(); // of {element, name, value, secret, offered}

  function remove(row) {
    rows.delete(row);
    row.element.remove();
  }

  function add(secret, given) {
    const plain = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', class: 'mono' };
    const what = secret ? 'secret' : 'variable';
    const row = {
      secret, offered: Boolean(given),
      name: h('input', { ...plain, value: given, placeholder: 'NAME', 'aria-label': `Name of the ${what}` }),
      value: h('input', { ...plain, type: secret ? 'password' : 'text', autocomplete: secret ? 'new-password' : 'off', placeholder: secret ? 'secret' : 'value', 'aria-label': `Value of ${given ?? `the ${what}`}` }),
    };
    row.element = h('div', { class: 'variable', oninput: () => { row.offered = false; } }, row.name, row.value,
      h('button', { type: 'button', class: 'quiet square', 'aria-label': `Remove the ${what}`, onclick: () => { remove(row); adders[0].focus(); changed(); } }, icon('close')));
    rows.add(row);
    list.append(row.element);
    return row;
  }

  const adders = [false, true].map((secret) => h('button', { type: 'button', class: 'small', onclick: () => add(secret).name.focus() }, icon('plus'), secret ? 'Secret' : 'Variable'));
  const of = (secret) => Object.fromEntries([...rows].filter((row) => row.secret === secret && !row.offered && row.name.value.trim()).map((row) => [row.name.value.trim(), row.value.value]));
  return {
    element: h('div', { class: 'field', role: 'group', 'aria-label': 'Variables and secrets' }, h('span', null, 'Variables and secrets'), list, h('div', { class: 'actions' }, adders),
      h('small', null, 'They replace those of the file. Secrets are stored encrypted, and hidden in logs.')),
    values: () => ({ envs: of(false), secrets: of(true) }),
    /** Offers a row for each variable that the file leaves without a value, and takes back the offers that it no longer needs. */
    prompt(unset) {
      const fits = (row, v) => row.name.value.trim() === v.name && row.secret === Boolean(v.secret);
      for (const row of rows) if (row.offered && !unset.some((v) => fits(row, v))) remove(row);
      for (const v of unset) if (![...rows].some((row) => fits(row, v))) add(Boolean(v.secret), v.name);
    },
  };
}
