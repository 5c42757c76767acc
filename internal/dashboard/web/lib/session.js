// Who is signed in, and what the server takes to sign in.
import { call, get, post, setSessionKey } from './api.js';

const path = '/dashboard/session';

/** The person: {id, name, role, isAdmin, canAct}. One who cannot act is a viewer. */
export const me = {};

export const isMine = (row) => row.user_hash === me.id;

/** Whether the person may see more of a job or a cluster than its row. */
export const mayRead = (row) => isMine(row) || me.isAdmin;

/** The server: {version, passwords}, and whether a session of ours, not a proxy, says who calls. */
export const server = {};

/** Asks the server who we are, and reports whether that is anyone. */
export async function identify() {
  const { user, ...rest } = await get(path);
  Object.assign(server, rest);
  if (user) Object.assign(me, user, { isAdmin: user.role === 'admin', canAct: user.role !== 'viewer' });
  return Boolean(user);
}

/** Begins a session with {code}, {token} or {username, password}. */
export async function signIn(proof) {
  setSessionKey((await post(path, proof)).key);
  await identify();
}

let renewal = Promise.resolve();

/** Resolves once no renew is under way. */
export const renewed = () => renewal.catch(() => undefined);

/** Makes a change that ends this session's credential, and begins a session with the proof that proofOf(result) gives. */
export function renew(change, proofOf) {
  renewal = change().then(async (result) => {
    if (server.session) await signIn(proofOf(result));
    return result;
  });
  return renewal;
}

export function signOut() {
  renewal = call('DELETE', path).then(() => {
    setSessionKey();
    location.reload();
    return new Promise(() => {}); // a call that is refused meanwhile is no news
  });
  return renewal;
}

/** Opens a path of Temporal's UI, which has a session of its own, in a new tab. It is for admins. */
export async function openTemporal(next) {
  const link = await post('/api/ui_link');
  open(`${link.path}&${new URLSearchParams({ next })}`, '_blank', 'noopener');
}
