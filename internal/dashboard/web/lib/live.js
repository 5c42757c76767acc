// Keeps part of a page up to date.
import { h, patch } from './dom.js';
import { failure, loading, prose } from './states.js';

/** Waits, and then throws if the signal has ended. */
export async function sleep(ms, signal) {
  await new Promise((resolve) => { setTimeout(resolve, ms); });
  signal?.throwIfAborted();
}

/**
 * Runs work now, and again after each pause while the tab is in view, until the signal ends. The pause may
 * be a function, and Infinity is never. Returns a function that runs it at once, abandoning a run under way.
 */
export function repeat(signal, pause, work) {
  let timer;
  let current;
  let missed = false;
  const stop = () => { clearTimeout(timer); current?.abort(); };
  async function run() {
    stop();
    if (signal?.aborted) return;
    const mine = current = new AbortController();
    missed = false;
    try {
      await work(mine.signal);
    } finally {
      const wait = typeof pause === 'function' ? pause() : pause;
      if (!mine.signal.aborted && wait < Infinity) timer = setTimeout(() => { if (document.hidden) missed = true; else run(); }, wait);
    }
  }
  signal?.addEventListener('abort', stop);
  document.addEventListener('visibilitychange', () => missed && run(), { signal });
  run();
  return run;
}

/**
 * Returns {element, refresh}: an element that shows draw(await load(signal)), patched anew every so many
 * milliseconds, which may be a function of the data. When a load fails, what was shown stays, marked as
 * stale, unless the server says that it is refused or gone. gone(error) may draw that.
 */
export function live({ signal, load, draw, every = 2000, gone }) {
  const stale = h('div', { class: 'notice warn', role: 'status', hidden: true });
  const content = h('div', { class: 'stack' }, loading());
  let last;
  let refused = false;
  const pause = () => {
    if (refused) return Infinity;
    return typeof every !== 'function' ? every : last ? every(last.data) : 2000;
  };
  const refresh = repeat(signal, pause, async (mine) => {
    let data;
    try {
      data = await load(mine);
    } catch (error) {
      if (mine.aborted) return;
      refused = error.status >= 400 && error.status < 500 && ![401, 429].includes(error.status); // a session may be being renewed
      stale.hidden = refused || !last;
      if (stale.hidden) patch(content, error.status === 404 && gone ? gone(error) : failure(error, () => refresh()));
      else patch(stale, `This is as of ${last.at.toLocaleTimeString(undefined, { hourCycle: 'h23' })}, and is being tried again. `, prose(error.message));
      if (error.status === undefined) reportError(error);
      return;
    }
    if (mine.aborted) return;
    last = { data, at: new Date() };
    refused = false;
    stale.hidden = true;
    patch(content, draw(data));
  });
  return { element: h('div', { class: 'stack' }, stale, content), refresh };
}
