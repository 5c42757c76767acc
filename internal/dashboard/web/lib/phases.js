// A request's log as a list of steps. docs/rest.md has the marks that begin its lines.
import { h } from './dom.js';
import { checkbox } from './forms.js';
import { icon } from './icons.js';

const kinds = { '→ ': 'open', '✓ ': 'good', '✗ ': 'bad', '! ': 'warn', '$ ': 'command' };
const icons = { good: 'check', bad: 'close', warn: 'alert' };
const maxRows = 3000; // three for each host of the largest pool

/** Steps that run side by side begin with their subject, as in "gpu2: connecting". */
const subjectOf = (text) => /^(\S+): /.exec(text)?.[1] ?? '';

function row(kind, line) {
  const [, text = line, took] = kind === 'good' ? /^(.*) \((\d[\d.hms]*s)\)$/.exec(line) ?? [] : [];
  const mark = kind === 'open' ? h('span', { class: 'spinner' }) : icons[kind] && icon(icons[kind]);
  const parts = kind === 'command' ? `$ ${text}` : text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h('code', null, part) : part));
  return h('li', { class: kind }, h('span', { class: 'mark' }, mark), h('span', { class: 'prose' }, parts), took && h('small', null, took));
}

/** Returns {element, add(line), setAway(away), end()}. */
export function phases() {
  const waiting = row('open', 'Starting');
  const list = h('ol', { class: 'phases', role: 'log', tabindex: 0, 'aria-label': 'Progress' }, waiting);
  const commands = checkbox('Show the commands that ran', { onchange: ({ target }) => list.classList.toggle('with-commands', target.checked) });
  const away = h('p', { class: 'notice warn', role: 'status', hidden: true }, 'The server does not answer. The request is recorded, and this goes on when the server is back.');
  const open = new Map(); // subject → the row of its unfinished step
  commands.hidden = true;

  function settle(subject) {
    open.get(subject)?.classList.replace('open', 'plain');
    open.get(subject)?.querySelector('.spinner').remove();
    open.delete(subject);
  }

  function add(line) {
    if (!line.trim()) return;
    const kind = kinds[line.slice(0, 2)] ?? 'plain';
    const text = kind === 'plain' ? line.trim() : line.slice(2);
    const subject = subjectOf(text);
    const item = row(kind, text);
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 24;
    const ends = kind === 'good' || kind === 'bad';
    waiting.remove();
    if (ends && subject && open.has(subject)) {
      open.get(subject).replaceWith(item);
      open.delete(subject);
    } else {
      if (ends) {
        open.get('')?.remove();
        open.delete('');
      } else if (kind === 'open') {
        settle(subject);
        open.set(subject, item);
      }
      list.append(item);
    }
    if (kind === 'command') commands.hidden = false;
    if (list.childElementCount > maxRows) list.firstChild.remove();
    if (atEnd) list.scrollTop = list.scrollHeight;
  }

  return {
    element: h('div', { class: 'stack' }, list, commands, away),
    add,
    setAway: (gone) => { away.hidden = !gone; },
    end() {
      waiting.remove();
      [...open.keys()].forEach(settle);
    },
  };
}
