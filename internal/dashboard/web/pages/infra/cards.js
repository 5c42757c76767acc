// One card for each site and pool: its health and why, what can be done about that, and its nodes.
//
// Each is drawn with the page's view: {filter, lists, redraw(), refresh(), surveys, check(kind)}.
import { h } from '../../lib/dom.js';
import { ago, count } from '../../lib/format.js';
import { icon } from '../../lib/icons.js';
import { logIn } from '../../lib/logins.js';
import { me } from '../../lib/session.js';
import { prose } from '../../lib/states.js';
import { badge, card } from '../../lib/ui.js';
import { nameAccount, showAccount } from './accounts.js';
import { fromHost, matches } from './nodes.js';
import { nodeList, picture } from './picture.js';
import { hostActions, poolActions } from './pools.js';

const kinds = { slurm: 'Slurm', kubernetes: 'Kubernetes', ssh: 'Node pool', local: "The server's machine" };

const small = (label, onclick, main) => h('button', { class: ['small', main && 'primary'], 'data-key': label, onclick }, label);

function siteFrame({ infra, kind, health, actions, nodes = [], drawn = true, listed, nodeActions, foot }, view, ...content) {
  const whole = infra.toLowerCase().includes(view.filter.toLowerCase());
  const found = whole ? nodes : nodes.filter((node) => matches(node, view.filter));
  if (found.length === 0 && !whole) return undefined;
  const page = view.lists.get(infra) ?? (listed ? 1 : 0); // 0 is closed
  const go = (to) => { view.lists.set(infra, to); view.redraw(); };
  return card({ title: infra, class: 'site', 'data-key': infra, flush: true, actions, beside: [badge(...health), h('small', { class: 'wide' }, kinds[kind])] },
    h('div', { class: 'card-body stack' }, content, drawn && found.length > 0 && picture(found),
      (found.length > 0 || foot) && h('div', { class: 'site-foot' },
        found.length > 0 && h('button', { class: 'small quiet lister', 'aria-expanded': page > 0, onclick: () => go(page ? 0 : 1) },
          page ? 'Hide the list' : `List ${count(found.length, 'node')}`), foot)),
    page > 0 && found.length > 0 && nodeList({ label: `Nodes of ${infra}`, nodes: found, page, go, actions: nodeActions }));
}

/** Whether the page asks a site for its nodes by itself. */
export const askable = (site) => me.canAct && site.enabled && !site.needs_login && site.login?.way !== 'none';

/** Returns the badge, and the reason for it. */
function siteHealth(site, survey) {
  if (!me.canAct) return [site.enabled ? ['available', 'good'] : ['unknown', 'idle'], 'A viewer has no login on the sites, and so cannot ask what is free here. A user can.'];
  if (site.login?.way === 'none') return [['no account', 'idle'], 'Add your own account to run tasks here, and to see what is free.'];
  if (site.needs_login) return [['needs login', 'warn'], 'It asks for a code, a password or a passphrase. What runs there goes on, but nothing starts, recovers or is seen until you log in.'];
  if (site.unchecked && !site.enabled) return [['not logged in', 'idle'], 'Log in to see what is free here.'];
  if (!site.enabled) return [['unavailable', 'bad'], site.detail];
  if (survey.error) return [['no answer', 'bad'], survey.error];
  return [survey.nodes ? ['ready', 'good'] : ['asking', 'busy'], site.unchecked ? '' : site.detail];
}

function siteActions(site, survey, view) {
  const { login } = site;
  if (login?.way === 'none') return small('Add your account', () => nameAccount(login, view.refresh), true);
  return [
    login && (site.needs_login || !site.enabled || survey.error) && small('Log in', () => logIn(site.infra), site.needs_login || site.unchecked),
    login?.way === 'own' && small(`Account: ${login.user}`, () => showAccount(login, view.refresh)),
    login?.way === 'shared' && small('Use your own account', () => nameAccount(login, view.refresh)),
    !site.needs_login && small('Check', () => view.check(site.kind)),
  ];
}

export function siteCard(site, view) {
  const survey = view.surveys.of(site.infra);
  const [health, why] = siteHealth(site, survey);
  const troubled = health[1] === 'bad' || health[1] === 'warn';
  const nodes = site.login?.way === 'none' ? [] : survey.nodes;
  const foot = askable(site) && h('span', { class: 'asked muted' },
    survey.asking ? 'Asking the site…' : survey.seen && ['Seen ', ago(survey.seen)],
    h('button', { class: 'small quiet', title: 'Ask the site now', 'aria-label': `Ask ${site.infra} now`, 'aria-disabled': Boolean(survey.asking), onclick: () => view.surveys.ask(site.infra, true) },
      survey.asking ? h('span', { class: 'spinner' }) : icon('refresh')));
  return siteFrame({ ...site, health, nodes, foot, actions: me.canAct && siteActions(site, survey, view) }, view,
    why && h('p', { class: troubled ? ['notice', health[1]] : 'muted' }, prose(why)),
    survey.hidden && h('p', { class: 'notice idle' }, 'Its capacity is unknown: this login may not list the nodes. Tasks can still be launched here, and wait if there is no room.'),
    survey.nodes?.length === 0 && !survey.hidden && h('p', { class: 'notice idle' }, 'It shows no node. If it scales up on demand, a launch brings one.'),
    nodes?.length > 0 && !askable(site) && h('small', null, 'As it was ', ago(survey.seen), ':'));
}

function poolHealth(pool) {
  const some = (...states) => pool.hosts.some((host) => states.includes(host.state));
  if (!pool.deployed) return ['not deployed', 'idle'];
  if (some('joining')) return ['deploying', 'busy'];
  if (some('needs login')) return ['needs login', 'warn'];
  if (pool.status !== 'Ready') return ['not ready', 'bad'];
  return some('failed', 'unreachable') ? ['degraded', 'warn'] : ['ready', 'good'];
}

export function poolCard(pool, view) {
  const infra = `ssh/${pool.pool_name}`;
  const health = poolHealth(pool);
  const undeployed = `${count(pool.hosts.length, 'host')}, not deployed yet. ${me.isAdmin ? 'Deploy it' : 'Ask an admin to deploy it'} to run tasks here.`;
  return siteFrame({
    infra, kind: 'ssh', health, nodes: pool.hosts.map(fromHost), drawn: pool.deployed, listed: pool.hosts.some((host) => host.trouble),
    actions: [me.canAct && health[0] === 'needs login' && small('Log in', () => logIn(infra), true), me.isAdmin && poolActions(pool, view.refresh)],
    nodeActions: me.isAdmin && pool.deployed && ((host) => hostActions(pool, host, view.refresh)),
  }, view, h('p', { class: 'muted' }, pool.deployed ? [pool.reason, !pool.source && '; it has no definition any more'] : undeployed));
}
