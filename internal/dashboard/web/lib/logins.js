// Logging in to a site, and the notice above every page that one needs it.
import { get } from './api.js';
import { toast } from './dialogs.js';
import { h } from './dom.js';
import { repeat } from './live.js';
import { followInDialog } from './request.js';
import { here } from './router.js';
import { me } from './session.js';
import { setNotice } from './shell.js';
import { prose } from './states.js';

/** Logs in to a site as --infra spells it, and reports whether that worked. The window then gets aloft:login. */
export async function logIn(infra, installKey = false) {
  const done = await followInDialog({ title: `Logging in to ${infra}`, path: '/login', body: { site: infra, install_key: installKey }, retry: true });
  if (done) {
    toast(`Logged in to \`${infra}\`.`);
    dispatchEvent(new CustomEvent('aloft:login', { detail: infra }));
  }
  return Boolean(done);
}

async function needingLogin(signal) {
  const [sites, { pools }] = await Promise.all([get('/sites', {}, { signal }), me.isAdmin ? get('/ssh_node_pools/hosts', {}, { signal }) : { pools: [] }]);
  return [
    ...sites.filter((site) => site.needs_login).map((site) => site.infra),
    ...pools.filter((pool) => pool.hosts.some((host) => host.state === 'needs login')).map((pool) => `ssh/${pool.pool_name}`),
  ];
}

/** Keeps the notice up to date. It reads only the server's records. */
export function watchLogins() {
  let needed = [];
  let shown = '';
  function draw() {
    const sites = here()[0] === 'infra' ? [] : needed; // that page says so at each site
    if (sites.join() === shown) return;
    shown = sites.join();
    setNotice('login', sites.length > 0 && h('div', { class: 'login-notice' },
      prose(`${sites.map((site) => `\`${site}\``).join(', ')} ${sites.length > 1 ? 'need' : 'needs'} your login. What runs there goes on, but nothing starts, recovers or is seen until you log in.`),
      h('div', { class: 'actions end' }, sites.map((site) => h('button', { class: 'small', onclick: () => logIn(site) }, sites.length > 1 ? `Log in to ${site}` : 'Log in')))));
  }
  const refresh = repeat(undefined, 15_000, async (signal) => {
    needed = await needingLogin(signal).catch(() => needed); // each page says if the server is away
    draw();
  });
  addEventListener('aloft:login', () => refresh());
  addEventListener('aloft:navigated', draw);
}
