// Starts a request, shows its log as it is written, and carries its logins' questions.
import { ApiError, call, get, passing, post, start, withQuery } from './api.js';
import { attempt, dialog, toast } from './dialogs.js';
import { h } from './dom.js';
import { sleep } from './live.js';
import { phases } from './phases.js';
import { answerLogin } from './prompts.js';
import { prose } from './states.js';

const sessionMarker = /^<sky-interactive session="([0-9a-f-]{36})"\/>$/;

/** Hands over each line of a request's log until it is whole. A broken stream goes on where it was. */
async function readLog(id, signal, online, onaway) {
  const decoder = new TextDecoder();
  let offset = 0;
  let rest = '';
  for (;;) {
    try {
      const reader = (await call('GET', withQuery('/api/stream', { request_id: id, offset }), { signal })).body.getReader();
      onaway(false);
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        offset += piece.value.length;
        const lines = (rest + decoder.decode(piece.value, { stream: true })).split('\n');
        rest = lines.pop();
        lines.forEach((line) => online(line));
      }
      if (rest) online(rest);
      return;
    } catch (error) {
      if (signal?.aborted || (error instanceof ApiError && !passing(error))) throw error;
      onaway(true);
      await sleep(1000, signal);
    }
  }
}

/**
 * Waits for a request's result, or throws why it failed. It holds no connection
 * meanwhile: a browser has only six, which a few slow sites would use up.
 */
export async function outcome(id, signal) {
  for (let wait = 50; ; wait = Math.min(wait * 1.5, 2000)) {
    const [request] = await get('/api/status', { request_ids: id }, { signal }).catch((error) => {
      if (passing(error)) return [{}]; // the request outlives a restart
      throw error;
    });
    if (!request) throw new ApiError(404, 'The server no longer has that request; try again.');
    if (request.status === 'SUCCEEDED') return get('/api/get', { request_id: id }, { signal });
    if (request.finished_at) throw new ApiError(409, request.status_msg ?? 'The request was cancelled.');
    await sleep(wait, signal);
  }
}

/**
 * POSTs a request and returns its result, or throws an ApiError. Its progress is added to the element
 * into, if given. A login's questions open a dialog. The signal stops the following, not the request.
 */
export async function follow(path, body, { into, signal, headers, onstart } = {}) {
  const id = await start(path, body, { headers }); // not abandoned, or nobody would know whether it was made
  const log = phases();
  into?.append(log.element);
  onstart?.(id);
  try {
    await readLog(id, signal, (line) => {
      const session = sessionMarker.exec(line)?.[1];
      if (session) answerLogin(session);
      else log.add(line);
    }, log.setAway);
  } finally {
    log.end();
  }
  return outcome(id, signal);
}

/**
 * Like follow, in a dialog that also shows a failure. It resolves once that is closed: to {result} if the
 * request had succeeded, and otherwise to undefined. Success closes it, unless stay is set. cancel labels
 * a button that cancels the request, and retry offers to make it again after a failure. judge(result) may
 * throw, to fail a request that succeeded. onhide is called if the dialog is closed while the request goes on.
 */
export function followInDialog({ title, path, body, headers, stay, cancel, retry, judge, onhide }) {
  return new Promise((resolve) => {
    const open = new AbortController();
    const into = h('div', { class: 'stack' });
    const close = h('button', { autofocus: true, onclick: () => element.close() });
    const stop = h('button', { class: 'danger', hidden: true }, cancel);
    const again = h('button', { class: 'primary', onclick: run }, 'Try again');
    let running = false;
    let success;
    const element = dialog({ title, wide: true, onclose }, into, h('div', { class: 'actions end' }, stop, close, again));

    function onclose() {
      open.abort();
      resolve(success);
      if (!running) return;
      toast(`${title} goes on.`, 'info');
      onhide?.();
    }

    function onstart(id) {
      stop.hidden = !cancel;
      stop.onclick = () => attempt(() => post('/api/cancel', { request_ids: [id] }));
    }

    async function run() {
      running = again.hidden = true;
      close.textContent = 'Hide';
      close.focus();
      into.replaceChildren();
      try {
        const result = await follow(path, body, { into, headers, onstart, signal: open.signal });
        judge?.(result);
        success = { result };
      } catch (error) {
        into.append(h('p', { class: 'notice bad', role: 'alert' }, prose(error.message)));
      }
      running = false;
      stop.hidden = true;
      again.hidden = Boolean(success) || !retry;
      close.textContent = success ? 'Done' : 'Close';
      close.classList.toggle('primary', Boolean(success));
      if (success && !stay) element.close();
      else close.focus();
    }

    run();
  });
}
