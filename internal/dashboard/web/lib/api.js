// Calls the REST API as the person who is signed in.

export const keyName = 'aloft.session';

/**
 * A session is a cookie and this key. A browser sends its cookies to every port of a host, so to a job's
 * forwarded port too, while only this origin can read the key.
 */
export const sessionKey = () => localStorage.getItem(keyName) ?? 'none';
export const setSessionKey = (key) => (key ? localStorage.setItem(keyName, key) : localStorage.removeItem(keyName));

/** What the server refused a call with. The status is 0 if there was no answer. */
export class ApiError extends Error {
  constructor(status, message, body) {
    super(message);
    this.status = status;
    this.body = body;
    this.type = body?.type ?? body?.detail?.type;
  }
}

/** The error of a call that got no answer, or only part of one. */
export const unanswered = () => new ApiError(0, 'The server does not answer. Jobs go on without it; `aloft api info` says whether it is running.');

/** Whether the server may only be restarting. */
export const passing = (error) => error.status === 0 || (error.status >= 502 && error.status <= 504);

/** Adds the parameters that have a value to a path. A list repeats its name. */
export function withQuery(path, params = {}) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(params)) {
    for (const value of [values].flat()) {
      if (value !== undefined && value !== null && value !== '') query.append(name, value);
    }
  }
  return query.size ? `${path}${path.includes('?') ? '&' : '?'}${query}` : path;
}

/** The address of a GET that cannot carry a header: a download, a WebSocket or a script. */
export const keyed = (path, params) => withQuery(path, { ...params, session_key: sessionKey() });

/** Returns the Response of a call that succeeded, and throws an ApiError otherwise. */
export async function call(method, path, { body, headers, signal } = {}) {
  const json = body !== undefined && !(body instanceof FormData);
  let reply;
  try {
    reply = await fetch(path, {
      method, signal, cache: 'no-store',
      headers: { 'X-Aloft-Session-Key': sessionKey(), ...(json && { 'Content-Type': 'application/json' }), ...headers },
      body: json ? JSON.stringify(body) : body,
    });
  } catch (error) {
    throw signal?.aborted ? error : unanswered();
  }
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => undefined);
  if (reply.status === 401) dispatchEvent(new Event('aloft:unauthorized'));
  const detail = problem?.detail?.message ?? problem?.detail;
  throw new ApiError(reply.status, typeof detail === 'string' ? detail : `The server answered ${reply.status}; try again.`, problem);
}

async function result(method, path, options) {
  const reply = await call(method, path, { ...options, headers: { Prefer: 'wait', ...options.headers } });
  return reply.json().catch((error) => { throw options.signal?.aborted ? error : unanswered(); });
}

/** get and post wait for a call's result. The options are {signal, headers}. */
export const get = (path, params, options) => result('GET', withQuery(path, params), { ...options });
export const post = (path, body = {}, options = {}) => result('POST', path, { ...options, body });

/** Starts a request without waiting for it, and returns its id. */
export const start = async (path, body = {}, options = {}) => (await call('POST', path, { ...options, body })).headers.get('X-Skypilot-Request-ID');
