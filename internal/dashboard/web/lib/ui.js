// The parts that pages are made of.
import { attempt, toast } from './dialogs.js';
import { h } from './dom.js';
import { words } from './format.js';
import { icon } from './icons.js';
import { setTitle } from './router.js';

/** A page's first line, which also names the tab. back is {label, href}. */
export function pageHead({ title, back, beside, about, actions }) {
  setTitle(title);
  return h('header', { class: 'page-head' },
    h('div', { class: 'titles' },
      h('div', { class: 'title-row' }, back && [h('a', { class: 'back', href: back.href }, back.label), h('span', { class: 'muted', 'aria-hidden': true }, '/')], h('h1', null, title), beside),
      about && h('p', { class: 'muted' }, about)),
    h('div', { class: 'actions' }, actions));
}

/** A box. With flush, its content (a table, a log) reaches the edges. */
export const card = ({ title, beside, actions, flush, ...props }, ...content) => h('section', { ...props, class: ['card', props.class] },
  title && h('header', { class: 'card-head' }, h('h2', null, title), beside, h('div', { class: 'actions' }, actions)),
  h('div', { class: flush ? 'card-flush' : 'card-body stack' }, content));

const tones = [
  [/^(SUCCEEDED|UP|READY|HEALTHY|OK|ACCEPTED)$/, 'good'],
  [/^(RUNNING|WINDING_DOWN)$/, 'info'],
  [/^(STARTING|INIT|SETTING_UP|SUBMITTED|PROVISIONING)$/, 'busy'],
  [/^(RECOVERING|CANCELLING|AUTOSTOPPING|NEEDS_LOGIN)$/, 'warn'],
  [/^(FAILED|DENIED|ERROR)/, 'bad'],
];

/** The class that colours a status: good, info, busy, warn, bad or idle. It sets --tone and --tone-wash. */
export const toneOf = (status) => tones.find(([pattern]) => pattern.test(status.toUpperCase()))?.[1] ?? 'idle';

export const badge = (status, tone = toneOf(status)) => h('span', { class: ['badge', tone] }, words(status));

/** Pairs of label and value. Those with no value are left out. */
export const facts = (pairs) => h('dl', { class: 'facts' }, pairs
  .filter((pair) => pair && (pair[1] || pair[1] === 0))
  .map(([label, value]) => h('div', null, h('dt', null, label), h('dd', null, value))));

/** One choice among a few, each {value, label, count, tone}. */
export const choices = (label, options, chosen, choose) => h('div', { class: 'choices', role: 'group', 'aria-label': label },
  options.map((option) => h('button', { type: 'button', class: option.count !== 0 && option.tone, 'data-key': option.value, 'aria-pressed': option.value === chosen, onclick: () => choose(option.value) },
    option.label, option.count !== undefined && h('span', { class: 'count' }, option.count.toLocaleString('en')))));

/** Text on one line, with a button that copies it. */
export const copyable = (text, what = 'command') => h('span', { class: 'copyable' }, h('code', null, text),
  h('button', {
    type: 'button', class: 'quiet square', title: 'Copy', 'aria-label': `Copy the ${what}`,
    onclick: ({ currentTarget }) => attempt(async () => {
      // Over plain HTTP there is no clipboard API.
      getSelection().selectAllChildren(currentTarget.previousSibling);
      if (!document.execCommand('copy')) await navigator.clipboard.writeText(text);
      toast(`Copied the ${what}.`);
    }),
  }, icon('copy')));

/** Has the browser save text as a file. */
export function save(name, text, type = 'text/plain') {
  const address = URL.createObjectURL(new Blob([text], { type }));
  h('a', { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
