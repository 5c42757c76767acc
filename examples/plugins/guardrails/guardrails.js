// Adds to the dashboard a page that sets the limits beside the reader's clusters, and a reminder above the launch form.
const dashboard = window.SkyDashboardPluginAPI;
const { h, get, post, basePath } = dashboard.getContext();
const limits = await get('/plugins/guardrails/limits');

const fact = (label, value) => h('div', null, h('dt', null, label), h('dd', null, value));

const row = (cluster) => h('tr', null,
  h('td', null, h('a', { href: `${basePath}/clusters/${encodeURIComponent(cluster.name)}` }, cluster.name)),
  h('td', { class: 'grow' }, cluster.resources_str),
  h('td', null, cluster.autostop < 0 ? h('span', { class: 'badge warn' }, 'Never') : `After ${cluster.autostop} idle minutes`));

dashboard.registerTopNavLink({ id: 'guardrails', label: 'Guardrails', href: '/plugins/guardrails' });

dashboard.registerRoute({
  id: 'guardrails',
  path: '/plugins/guardrails',
  title: 'Guardrails',
  async mount({ container, signal }) {
    const clusters = await post('/status', {}, { signal });
    container.append(
      h('h1', null, 'Guardrails'),
      h('section', { class: 'card' }, h('dl', { class: 'card-body facts' },
        fact('GPUs for one task', limits.capped ? `At most ${limits.max_gpus}` : `Any, as an admin; others at most ${limits.max_gpus}`),
        fact('Default autodown', `After ${limits.idle_minutes} idle minutes`))),
      h('section', { class: 'card table' }, clusters.length
        ? h('table', null, h('thead', null, h('tr', null, ['Your clusters', 'Resources', 'Released'].map((label) => h('th', null, label)))), h('tbody', null, clusters.map(row)))
        : h('p', { class: 'state muted' }, 'You have no clusters. Those that you launch will be listed here.')));
  },
});

dashboard.registerComponent({
  id: 'guardrails-reminder',
  slot: 'page.top',
  conditions: { pages: ['/launch'] },
  component: () => h('p', { class: 'notice info' },
    `Unless its task sets autostop, a cluster is taken down after ${limits.idle_minutes} idle minutes.`,
    limits.capped && ` A task may have at most ${limits.max_gpus} GPUs.`),
});
