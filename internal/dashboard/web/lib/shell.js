// The frame around every page: navigation, who is signed in, the theme, and what holds the server up.
import { get } from './api.js';
import { attempt } from './dialogs.js';
import { h, patch } from './dom.js';
import { icon, logo } from './icons.js';
import { repeat } from './live.js';
import { here, href } from './router.js';
import { me, server, signOut } from './session.js';
import { prose } from './states.js';

const nav = h('nav', { 'aria-label': 'Pages' });
const notices = h('div', { class: 'notices', role: 'status' });
const links = [];
let pluginLinks = [];
const shown = new Map();

/** Adds {label, icon, group} with a path below /dashboard, or with any other address as href. */
export function addNavLink(link) {
  links.push(link);
  drawNav();
}

/** Replaces the links that come after ours. */
export function setPluginLinks(all) {
  pluginLinks = all;
  drawNav();
}

function drawNav() {
  const current = `${here().join('/') || 'jobs'}/`;
  const item = ({ label, path, href: address, icon: name = 'plugin', target }) => h('a',
    { href: address ?? `${href()}/${path}`, target, rel: target && 'noopener', 'aria-current': path && current.startsWith(`${path}/`) ? 'page' : undefined },
    icon(name), label);
  patch(nav, [...Map.groupBy([...links, ...pluginLinks], (link) => link.group)].map(([group, members]) => [group && h('p', { class: 'nav-group' }, group), members.map(item)]));
  const open = nav.querySelector('[aria-current]'); // on a phone, the links are a row that scrolls
  if (open) nav.scrollLeft = open.offsetLeft - (nav.clientWidth - open.offsetWidth) / 2;
}

/** Shows content above every page under a name, or with none removes that. The tone is info, warn or bad. */
export function setNotice(name, content, tone = 'warn') {
  if (content) shown.set(name, { content, tone });
  else if (!shown.delete(name)) return;
  notices.replaceChildren(...[...shown.values()].map((n) => h('div', { class: ['notice', n.tone] }, typeof n.content === 'string' ? prose(n.content) : n.content)));
}

function themeButton() {
  const order = ['system', 'light', 'dark'];
  const { dataset } = document.documentElement;
  const button = h('button', { class: 'quiet square', id: 'theme' });
  const draw = () => {
    button.title = button.ariaLabel = `Theme: ${dataset.theme}. Change it`;
    button.replaceChildren(icon(dataset.theme));
  };
  button.onclick = () => {
    dataset.theme = order[(order.indexOf(dataset.theme) + 1) % order.length];
    localStorage.setItem('aloft.theme', dataset.theme);
    draw();
  };
  draw();
  return button;
}

function watchWork() {
  let told;
  repeat(undefined, 15_000, async () => {
    const problem = (await get('/api/health').catch(() => undefined))?.work?.problem; // each page says if the server is away
    if (problem !== told) setNotice('work', problem && `New work is held up: ${problem}. It is recorded, and goes on once that is mended.`);
    told = problem;
  });
}

/** "/" goes to the page's search box. */
function shortcuts(event) {
  const search = document.querySelector('main input[type=search]');
  if (event.key !== '/' || event.ctrlKey || event.metaKey || !search || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  search.focus();
}

/** Fills the document, and returns the element that holds the page. */
export function drawShell() {
  const main = h('main', { tabindex: -1 });
  document.body.replaceChildren(h('div', { class: 'shell' },
    h('button', { class: 'skip', onclick: () => main.focus() }, 'Skip to the page'),
    h('header', { class: 'sidebar' },
      h('a', { class: 'brand', href: href('jobs'), title: `Aloft ${server.version}` }, logo(), 'Aloft'),
      nav,
      h('div', { class: 'account' },
        h('div', { class: 'who' }, h('strong', { title: me.name }, me.name), h('span', { class: 'muted' }, me.role)),
        themeButton(),
        server.session && h('button', { class: 'quiet square', title: 'Sign out', 'aria-label': 'Sign out', onclick: () => attempt(signOut) }, icon('leave')))),
    h('div', { class: 'content' }, notices, main)));
  addEventListener('aloft:navigated', drawNav);
  addEventListener('keydown', shortcuts);
  watchWork();
  return main;
}
