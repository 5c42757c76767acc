// The workspace that a page which shows or chooses places works in.
import { ApiError, get } from './api.js';

/** The headers of a call that is made in a workspace. */
export const within = (workspace) => ({ 'X-Aloft-Workspace': workspace });

/** Returns {names, workspace}: those that the person may enter, and of them the wanted one, the default or the first. */
export async function chooseWorkspace(wanted, signal) {
  const names = Object.keys(await get('/workspaces', {}, { signal })).sort();
  if (names.length === 0) throw new ApiError(403, 'You may enter no workspace. Ask an admin to add you to one.');
  return { names, workspace: [wanted, 'default'].find((name) => names.includes(name)) ?? names[0] };
}
