// Asks the sites what their nodes have free: each by itself, seldom, and never with a question to the person.
import { start } from '../../lib/api.js';
import { now } from '../../lib/format.js';
import { outcome } from '../../lib/request.js';
import { me } from '../../lib/session.js';
import { within } from '../../lib/workspace.js';
import { fromCapacity } from './nodes.js';

const freshFor = 60; // seconds

/**
 * The tab remembers each site's last request, so that a reload reads that one's result, and a site that
 * is slow is not asked twice. Returns {of(infra), ask(infra, afresh)}. changed is called with any news.
 */
export function surveys({ workspace, signal, changed }) {
  const known = new Map(); // infra → {nodes, hidden, seen, error, at, asking}
  const opened = now();
  const slot = (infra) => JSON.stringify(['aloft.survey', me.id, workspace, infra]);
  const due = ({ at }) => now() - at > freshFor;

  async function look(infra, afresh) {
    let last = JSON.parse(sessionStorage.getItem(slot(infra)));
    const remember = (news) => sessionStorage.setItem(slot(infra), JSON.stringify(last = news));
    try {
      if (afresh || !last || (last.at && due(last))) {
        remember({ id: await start('/capacity', { infra, unattended: true }, { headers: within(workspace) }), began: now() });
      }
      if (last.error) return last;
      const rows = await outcome(last.id, signal);
      remember({ ...last, at: last.at ?? (last.began < opened ? last.began : now()) }); // it may have ended long before we came back
      return { at: last.at, hidden: rows.some((row) => row.capacity_unknown), nodes: rows.filter((row) => !row.capacity_unknown).map(fromCapacity) };
    } catch (error) {
      if (signal.aborted || error.status === 0 || error.status >= 500) return {}; // the server's trouble, and not the site's
      remember({ at: now(), error: error.message });
      return last;
    }
  }

  async function ask(infra, afresh = false) {
    const before = known.get(infra) ?? {};
    if (before.asking || (!afresh && before.at && !due(before))) return;
    known.set(infra, { ...before, asking: true });
    if (afresh) changed();
    const found = await look(infra, afresh);
    // The last picture stays, beside the reason why there is no newer one.
    known.set(infra, { ...before, error: undefined, ...found, seen: found.nodes ? found.at : before.seen });
    changed();
  }

  return { ask, of: (infra) => known.get(infra) ?? {} };
}
