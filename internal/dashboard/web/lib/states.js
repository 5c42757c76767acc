// What stands in for content that is loading, missing, refused or broken. Each says what to do next.
import { h } from './dom.js';
import { icon } from './icons.js';

/** A message of the server's or ours as a sentence, with what is between backticks as code. */
export function prose(text) {
  const sentence = String(text).replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return h('span', { class: 'prose' }, sentence.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h('code', null, part) : part)));
}

const state = (props, picture, title, advice, actions) => h('div', props,
  icon(picture), h('h2', null, title), h('p', null, prose(advice)), h('div', { class: 'actions' }, actions));

export const empty = (title, advice, ...actions) => state({ class: 'state', 'data-key': 'empty' }, 'empty', title, advice, actions);

export const forbidden = (advice = 'This page is for admins. Ask one for the role, or for what you need from it.') => state(
  { class: 'state', 'data-key': 'forbidden', role: 'alert' }, 'lock', 'You may not see this', advice,
  h('a', { class: 'button', href: '/dashboard/jobs' }, 'Back to the jobs'));

export const loading = () => h('div', { class: 'state loading', 'data-key': 'loading', role: 'status' },
  h('span', { class: 'spinner' }), h('p', null, 'Loading…'),
  h('p', { class: 'late' }, prose('This is taking long. If it lasts, `aloft api info` says how the server is.')));

/** Shows an error, with a button if retry is given. */
export function failure(error, retry) {
  if (error.status === 403) return forbidden(error.message);
  const props = { class: 'state', 'data-key': 'failed', role: 'alert' };
  if (error.status === 404) return state(props, 'empty', 'Not found', error.message, h('a', { class: 'button', href: '/dashboard/jobs' }, 'Back to the jobs'));
  const advice = error.status === undefined ? `${error.message}. Reload the page; if that does not help, tell an admin.` : error.message;
  return state(props, 'alert', 'This could not be loaded', advice, retry && h('button', { onclick: retry }, 'Try again'));
}
