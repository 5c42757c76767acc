// Shows a log of any size: it opens at the end, follows, and asks the server for whatever else is wanted.
import { get, keyed, passing } from './api.js';
import { h, patch } from './dom.js';
import { bytes, count } from './format.js';
import { searchBox, select } from './forms.js';
import { icon } from './icons.js';
import { sleep } from './live.js';
import { drawLine, LogLines } from './loglines.js';
import { failure, loading, prose } from './states.js';

const at = (...parts) => ['/log', ...parts.map(encodeURIComponent)].join('/');

/** The sources that a log can have. The parameters of a managed job's are {task, attempt, controller}. */
export const jobLog = (id, params = {}) => ({ path: at('job', id), params, marked: params.controller });
export const clusterJobLog = (clusterHash, id) => ({ path: at('cluster', clusterHash, id) });
export const provisionLog = (clusterHash) => ({ path: at('provision', clusterHash), marked: true });

const firstPage = 200;
const page = 500;
const near = 24; // pixels

const inView = (signal) => document.hidden && new Promise((resolve) => { document.addEventListener('visibilitychange', resolve, { once: true, signal }); });

/**
 * Returns {element, show(source), setRanks(n)}. Keep the element outside of what is patched. With several ranks
 * one can be chosen. controls go first in its toolbar. With compact it is only as tall as its lines need.
 */
export function logView({ signal, source, ranks = 0, label = 'Log', controls, compact }) {
  const view = new LogView({ signal, label, controls, compact });
  view.setRanks(ranks);
  if (source) view.show(source);
  return view;
}

class LogView {
  #source;
  #search = '';
  #rank = '';
  #ranks = 0;
  #following = true;
  #task = new AbortController(); // one thing is loaded at a time
  #busy = ''; // 'earlier' or 'later'
  #problem;
  #lastTop = 0;
  #lines = new LogLines((line) => drawLine(line, { search: this.#search, marked: this.#source.marked }));
  #parts = Object.fromEntries(['ranks', 'tools', 'above', 'below', 'status'].map((name) => [name, h('div', { class: `log-${name}` })]));

  constructor({ signal, label, controls, compact }) {
    const parts = this.#parts;
    this.box = searchBox('Search the whole log', '', (text) => { this.#search = text; this.#open(); });
    this.box.maxLength = 250;
    this.scroller = h('div', { class: 'log-scroller', tabindex: 0, role: 'log', 'aria-live': 'off', 'aria-label': label, onscroll: () => this.#scrolled() },
      parts.above, this.#lines.element, parts.below);
    this.element = h('div', { class: ['log-view', compact && 'compact'] },
      h('div', { class: 'toolbar' }, controls, parts.ranks, this.box, parts.tools), this.scroller, parts.status);
    this.#lines.element.onclick = ({ target }) => target.closest('button') && this.#showInContext(Number(target.closest('.log-line').dataset.offset));
    const resized = new ResizeObserver(() => this.#stick());
    resized.observe(this.scroller);
    signal?.addEventListener('abort', () => { this.#task.abort(); resized.disconnect(); });
    this.signal = signal;
  }

  show(source) {
    this.#source = source;
    this.#open();
  }

  setRanks(ranks) {
    if (ranks === this.#ranks) return;
    this.#ranks = ranks;
    if (this.#rank && (this.#rank >= ranks || ranks < 2)) this.#chooseRank('');
    const options = [['', 'All ranks'], ...Array.from({ length: ranks }, (_, rank) => [rank, `Rank ${rank}`])];
    this.#parts.ranks.replaceChildren(ranks > 1 ? select({ 'aria-label': 'Rank', onchange: ({ target }) => this.#chooseRank(target.value) }, options, this.#rank) : '');
  }

  #chooseRank(rank) {
    this.#rank = rank;
    this.#open();
  }

  /** Abandons what is being loaded, and runs work, which is given a function that reads a window. */
  async #run(busy, work) {
    this.#task.abort();
    if (this.signal?.aborted || !this.#source) return;
    const { signal } = this.#task = new AbortController();
    const read = async (params) => {
      for (;;) {
        await inView(signal);
        // A call may wait for news, and all tabs share the browser's six connections, so one that is hidden gives its own up.
        const shown = new AbortController();
        const needed = AbortSignal.any([signal, shown.signal]);
        document.addEventListener('visibilitychange', () => shown.abort(), { signal: needed });
        try {
          const atOnce = this.#problem && { known_size: undefined }; // to learn that the server is back
          const found = await get(this.#source.path, { ...this.#source.params, search: this.#search, rank: this.#rank, limit: page, ...params, ...atOnce }, { signal: needed });
          signal.throwIfAborted();
          this.#problem = undefined;
          return found;
        } catch (error) {
          signal.throwIfAborted();
          if (shown.signal.aborted) continue;
          if (!passing(error)) throw error;
          this.#problem = error;
          this.#draw();
          await sleep(2000, signal);
        } finally {
          shown.abort();
        }
      }
    };
    this.#busy = busy;
    this.#problem = undefined;
    this.#draw();
    try {
      await work(read);
      signal.throwIfAborted();
      this.#busy = '';
      this.#draw();
      await this.#follow(read);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === undefined) reportError(error);
      this.#busy = '';
      this.#problem = Object.assign(error, { final: true });
      this.#draw();
    }
  }

  #open() {
    this.#following = true;
    this.#lines.clear();
    this.#run('earlier', async (read) => {
      this.#lines.replace(await read({ limit: firstPage }));
      this.#draw();
      await this.#readEarlier(read, firstPage - this.#lines.count);
    });
  }

  /** Opens at an offset, without following. */
  #openAt(offset, mark) {
    this.#following = false;
    this.#lines.clear();
    this.#run('later', async (read) => {
      const [before, after] = await Promise.all([read({ before: offset, limit: firstPage }), read({ from: offset })]);
      this.#lines.replace(after);
      const line = this.#lines.element.firstChild;
      this.#lines.prepend(before);
      this.#draw();
      line?.classList.toggle('sought', mark);
      this.#scrollTo(mark && line ? line.offsetTop - this.scroller.clientHeight / 2 : 0);
      await this.#readLater(read, firstPage - this.#lines.count);
    });
  }

  #showInContext(offset) {
    this.#search = this.box.value = '';
    this.scroller.focus({ preventScroll: true });
    this.#openAt(offset, true);
  }

  // The server looks at only so much at a time, so a rare text takes several calls.
  async #readEarlier(read, wanted) {
    for (let lacking = wanted; lacking > 0 && this.#lines.start > 0;) {
      const found = await read({ before: this.#lines.start, limit: lacking });
      this.#keepPlace(this.#lines.element.firstChild, () => this.#lines.prepend(found));
      lacking -= found.lines.length;
    }
  }

  async #readLater(read, wanted) {
    for (let lacking = wanted; lacking > 0;) {
      const found = await read({ from: this.#lines.end, limit: lacking });
      this.#keepPlace(this.#lines.element.lastChild?.previousSibling, () => this.#lines.append(found));
      lacking = found.at_end ? 0 : lacking - found.lines.length;
    }
  }

  async #follow(read) {
    const lines = this.#lines;
    while (this.#following && !(lines.atEnd && lines.complete)) {
      const found = await read({ from: lines.end, known_size: lines.atEnd ? lines.size : undefined });
      // It has expired, or grows faster than a page can show.
      if (found.size < lines.size || (!found.at_end && found.lines.length === page)) lines.replace(await read({ limit: firstPage }));
      else lines.append(found);
      this.#draw();
      if (lines.atEnd) await sleep(200);
    }
  }

  #load(which) {
    this.#following = false;
    this.#run(which, (read) => (which === 'earlier' ? this.#readEarlier(read, page) : this.#readLater(read, page)));
  }

  #setFollowing(following) {
    this.#following = following;
    if (this.#lines.size === undefined || (following && !this.#lines.atEnd)) this.#open();
    else this.#run('', () => {});
  }

  #keepPlace(line, change) {
    const before = line?.offsetTop - this.scroller.scrollTop;
    change();
    this.#draw();
    if (line?.isConnected && !this.#following) this.#scrollTo(line.offsetTop - before);
  }

  #scrollTo(top) {
    this.scroller.scrollTop = top;
    this.#lastTop = this.scroller.scrollTop;
  }

  #stick() {
    if (this.#following) this.#scrollTo(this.scroller.scrollHeight);
  }

  #scrolled() {
    const { scrollTop: top, scrollHeight, clientHeight } = this.scroller;
    const moved = top - this.#lastTop;
    const below = scrollHeight - top - clientHeight;
    this.#lastTop = top;
    if (moved < 0 && below > near && this.#following) {
      if (this.#busy) this.#following = false; // a search goes on
      else this.#setFollowing(false);
    }
    if (this.#busy || this.#following) return;
    if (moved < 0 && top < near && this.#lines.start > 0) this.#load('earlier');
    else if (moved > 0 && below < near && this.#lines.atEnd) this.#setFollowing(true);
    else if (moved > 0 && below < near) this.#load('later');
  }

  #draw() {
    const { size, start, end, atEnd, complete, count: shown } = this.#lines;
    const { tools, above, below, status } = this.#parts;
    const over = atEnd && complete;
    const button = (label, onclick, props) => h('button', { type: 'button', onclick, ...props }, label);
    const more = (which, share) => (this.#busy === which
      ? [h('span', { class: 'spinner' }), this.#search || this.#rank ? `Searched ${Math.floor(100 * share)}%` : 'Loading…']
      : button(`Load ${which} lines`, () => this.#load(which), { class: 'small' }));
    patch(tools,
      button('Beginning', () => this.#openAt(0, false)),
      button(complete ? 'End' : this.#following ? 'Pause' : 'Follow', () => this.#setFollowing(complete || !this.#following), { class: 'log-follow' }),
      h('a', { class: 'button', download: true, href: keyed(this.#source.path, { ...this.#source.params, download: true }) }, icon('download'), 'Download'));
    patch(above, start > 0 && more('earlier', 1 - start / size));
    if (size === undefined) patch(below, this.#problem ? failure(this.#problem, () => this.#open()) : loading());
    else if (!shown && !this.#busy && !start && atEnd) patch(below, h('p', null, this.#whyEmpty()));
    else patch(below, !over && !this.#following && more('later', end / size));
    patch(status,
      size !== undefined && h('span', null, this.#problem
        ? h('span', { class: 'toned warn', role: 'alert' }, prose(this.#problem.message), this.#problem.final ? ' Press Follow or End to try again.' : ' Trying again.')
        : h('span', { class: !complete && this.#following && 'log-live' }, complete ? 'Ended' : this.#following ? 'Live' : 'Paused')),
      size !== undefined && h('span', null, this.#search && `${count(shown, 'matching line')}${start || !atEnd ? ' so far' : ''} · `, bytes(size)));
    this.#stick();
  }

  #whyEmpty() {
    if (this.#search) return `No line holds “${this.#search}”. Try less of it${this.#rank ? ', or all ranks' : ''}.`;
    if (this.#rank && this.#lines.size) return `Rank ${this.#rank} has printed nothing. Try all ranks.`;
    return this.#lines.complete ? 'Nothing was printed.' : 'Nothing has been printed yet. Lines appear here as they come.';
  }
}
