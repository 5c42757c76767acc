// All that a launch takes beside the file's text.
import { get } from '../../lib/api.js';
import { h, patch } from '../../lib/dom.js';
import { checkbox, field, select } from '../../lib/forms.js';
import { choices } from '../../lib/ui.js';
import { within } from '../../lib/workspace.js';
import { variables } from './variables.js';

const kinds = [{ value: 'job', label: 'Managed job' }, { value: 'cluster', label: 'Cluster' }];
const abouts = {
  job: 'It waits for room, recovers if its nodes are lost, and gives them back at the end.',
  cluster: 'It keeps its nodes after the task, for ssh and further tasks, until it is taken down.',
};
const idleTimes = [['', 'As the file says'], [0, 'As soon as it is idle'], [10, 'After 10 idle minutes'], [60, 'After an idle hour'], [480, 'After 8 idle hours']];

/** Returns {element, isJob(), headers(), overrides(), call(task), learn(report)}. changed is called at each edit. */
export function options({ query, workspaces, signal, changed }) {
  let kind = query.get('as') === 'cluster' ? 'cluster' : 'job';
  let fileName = '';
  const text = (name, props) => h('input', { name, value: query.get(name), autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props });
  const name = text('name');
  const infra = text('infra', { list: 'launch-sites', placeholder: 'As the file says, or anywhere' });
  const sites = h('datalist', { id: 'launch-sites' });
  const workspace = select({ name: 'workspace', onchange: listSites }, workspaces.names, workspaces.workspace);
  const idle = select({ name: 'idle' }, idleTimes);
  const retry = checkbox('If there is no room, keep trying', { name: 'retry' });
  const gitToken = h('input', { type: 'password', name: 'git_token', autocomplete: 'new-password' });
  const vars = variables(changed);
  const chooser = h('div', { class: 'field' });
  const nameHint = h('small', null, 'If you have one by this name, the task runs there.');
  const forClusters = h('div', { class: 'stack' }, field('Take it down', idle), retry);
  const headers = () => within(workspace.value);

  function draw() {
    patch(chooser, h('span', null, 'Run it as'), choices('Run it as', kinds, kind, (chosen) => { kind = chosen; draw(); changed(); }), h('small', null, abouts[kind]));
    forClusters.hidden = nameHint.hidden = kind === 'job';
    name.placeholder = kind === 'job' ? fileName || 'job' : 'A new one is made up';
  }

  async function listSites() {
    const found = await get('/sites', {}, { signal, headers: headers() }).catch(() => []); // they are only suggestions
    patch(sites, found.filter((site) => site.enabled || site.needs_login).map((site) => h('option', { value: site.infra })));
  }

  const overrides = () => ({ infra: infra.value.trim(), name: kind === 'job' ? name.value.trim() : '', ...vars.values() });

  /** The route and the body that launch a task. */
  function call(task) {
    const body = { task, overrides: overrides(), git_token: gitToken.value };
    if (kind === 'job') return { path: '/jobs/launch', body };
    const autostop = idle.value && { idle_minutes_to_autostop: Number(idle.value), down: true };
    return { path: '/launch', body: { ...body, ...autostop, cluster_name: name.value.trim(), retry_until_up: retry.control.checked } };
  }

  draw();
  listSites();
  return {
    element: h('div', { class: 'stack', oninput: changed }, chooser,
      h('div', { class: 'field' }, field('Name', name), nameHint),
      field('Where', [infra, sites]),
      workspaces.names.length > 1 && field('Workspace', workspace),
      forClusters, vars.element,
      h('details', null, h('summary', null, 'A private git workdir'), field('Access token', gitToken, 'For an `https` URL. It is stored encrypted.'))),
    isJob: () => kind === 'job',
    headers, overrides, call,
    /** Takes in what /lint said of a file that it could read. */
    learn(report) {
      fileName = report.name;
      vars.prompt(report.unset);
      draw();
    },
  };
}
