// The stretch of a log that is on the page: a bounded list of lines that grows at either end.
import { ansi } from './ansi.js';
import { h } from './dom.js';
import { bytes } from './format.js';

const mostLines = 3000;
const mostText = 1_500_000;
const prefix = /^\((?:setup |[^,]+, (?:rank=(\d+), )?)pid=\d+(?:, ip=[^,)]+)?\) /;
const marks = { '→': 'phase', '✓': 'toned good', '✗': 'toned bad', '!': 'toned warn', $: 'muted' };

/** A line's element. With marked, the log is a request's, whose lines begin with signs. */
export function drawLine({ offset, text, omitted }, { search, marked }) {
  const [start = '', rank] = text.match(prefix) ?? [];
  // The prefix is shortened, so that the ranks' lines begin one below the other, unless it is what was found.
  const brief = rank ? `rank ${rank} `.padEnd(8) : start.startsWith('(setup pid=') && 'setup   ';
  const source = search && start.toLowerCase().includes(search.toLowerCase()) ? start : brief;
  const kind = text.startsWith('── ') ? 'divider' : marked && text[1] === ' ' && marks[text[0]];
  return h('div', { class: ['log-line', kind], 'data-offset': offset, 'data-size': text.length, hidden: marked && text.startsWith('<sky-interactive ') },
    source && h('span', { class: ['log-prefix', rank && `rank-${rank % 6}`], title: start }, ansi(source, search)),
    ansi(text.slice(start.length), search),
    omitted && h('span', { class: 'muted' }, ` … ${bytes(omitted)} more in the download`),
    search && h('button', { type: 'button', class: 'quiet small' }, 'Show in context'));
}

/** Its fields are those of the server's windows, for all that it holds. */
export class LogLines {
  element = h('div', { class: 'log-lines' });

  constructor(draw) {
    this.draw = draw;
    this.clear();
  }

  get count() { return this.element.childElementCount; }

  clear() {
    this.element.replaceChildren();
    Object.assign(this, { start: 0, end: 0, size: undefined, atEnd: false, complete: false, text: 0 });
  }

  /** Shows a window in place of everything. */
  replace(page) {
    this.clear();
    this.start = page.start;
    this.append(page);
  }

  /** Adds the window that follows. It has the unfinished last line anew. */
  append(page) {
    while (this.count && Number(this.element.lastChild.dataset.offset) >= page.start) this.#remove(this.element.lastChild);
    this.element.append(...this.#add(page.lines));
    Object.assign(this, { end: page.end, size: page.size, atEnd: page.at_end, complete: page.complete });
    while (this.#over()) {
      this.#remove(this.element.firstChild);
      this.start = Number(this.element.firstChild.dataset.offset);
    }
  }

  /** Adds the window that comes before. */
  prepend(page) {
    this.element.prepend(...this.#add(page.lines));
    this.start = page.start;
    while (this.#over()) {
      Object.assign(this, { end: Number(this.element.lastChild.dataset.offset), atEnd: false });
      this.#remove(this.element.lastChild);
    }
  }

  #over() { return this.count > mostLines || this.text > mostText; }

  #add(lines) {
    for (const line of lines) this.text += line.text.length;
    return lines.map(this.draw);
  }

  #remove(line) {
    this.text -= line.dataset.size;
    line.remove();
  }
}
