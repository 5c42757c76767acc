// A text area with numbered lines, which marks findings at their lines.
import { h, patch } from '../../lib/dom.js';

/** Returns {element, text(), setText(text), mark(findings), goTo(line)}. Tab leaves it, as it does any field. */
export function editor({ label, describedBy, changed }) {
  const area = h('textarea', { name: 'task', wrap: 'off', spellcheck: 'false', autocapitalize: 'off', autocomplete: 'off', autocorrect: 'off', 'aria-label': label, 'aria-describedby': describedBy, placeholder: 'Paste a task file, or begin with an example.' });
  const numbers = h('pre');
  const marks = h('div', { class: 'marks' });
  const follow = () => {
    numbers.style.translate = marks.style.translate = `0 ${-area.scrollTop}px`;
    marks.style.setProperty('--scrolled', `${area.scrollLeft}px`);
  };
  let count = 0;

  function renumber() {
    const lines = area.value.split('\n').length;
    if (lines !== count) numbers.textContent = Array.from({ length: lines }, (_, i) => i + 1).join('\n');
    count = lines;
    follow();
  }

  /** A new line begins as far in as the one above, and further after a key that opens a block. */
  function indent(event) {
    if (event.key !== 'Enter' || event.ctrlKey || event.metaKey || event.isComposing) return;
    const before = area.value.slice(0, area.selectionStart);
    const line = before.slice(before.lastIndexOf('\n') + 1);
    const spaces = /^ */.exec(line)[0] + (/:( [|>][+-]?)?$/.test(line) ? '  ' : '');
    if (spaces && document.execCommand('insertText', false, `\n${spaces}`)) event.preventDefault(); // unlike a new value, this can be undone
  }

  area.onscroll = follow;
  area.onkeydown = indent;
  area.oninput = () => { renumber(); changed(); };
  return {
    element: h('div', { class: 'editor' }, h('div', { class: 'gutter', 'aria-hidden': true }, numbers), h('div', { class: 'backdrop', 'aria-hidden': true }, marks), area),
    text: () => area.value,
    setText(text) {
      area.value = text;
      area.setSelectionRange(0, 0);
      area.scrollTo(0, 0);
      renumber();
    },
    mark(findings) {
      const lines = area.value.split('\n');
      area.ariaInvalid = findings.some((f) => f.line && f.severity === 'error');
      patch(marks, [...Map.groupBy(findings.filter((f) => f.line), (f) => Math.min(f.line, lines.length))].map(([line, here]) => {
        const worst = here.find((f) => f.severity === 'error') ?? here[0];
        return h('div', { class: worst.severity === 'error' ? 'bad' : 'warn', 'data-line': line, style: { '--line-number': line, '--length': lines[line - 1].length } },
          h('span', null, worst.message));
      }));
    },
    goTo(line) {
      const lines = area.value.split('\n').slice(0, line);
      const end = lines.join('\n').length;
      area.focus();
      area.setSelectionRange(end - lines.at(-1).trimStart().length, end);
      area.scrollTop = (line - 4) * parseFloat(getComputedStyle(area).lineHeight);
    },
  };
}
