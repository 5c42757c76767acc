// Signs in, draws the frame, and says which module shows which address.
import { watchLogins } from './lib/logins.js';
import { failure } from './lib/states.js';
import { loadPlugins } from './lib/plugins.js';
import { addRoute, startRouter } from './lib/router.js';
import { signedIn } from './lib/signin.js';
import { addNavLink, drawShell } from './lib/shell.js';
import { me } from './lib/session.js';

const page = (name) => () => import(`./pages/${name}.js`);

addRoute('', page('jobs'));
addRoute('jobs', page('jobs'));
addRoute('jobs/:id', page('job'));
addRoute('jobs/sweeps/:id', page('sweep'));
addRoute('clusters', page('clusters'));
addRoute('clusters/:name', page('cluster'));
addRoute('infra', page('infra'));
addRoute('launch', page('launch'));
addRoute('usage', page('usage'));
addRoute('tokens', page('tokens'));
addRoute('users', page('users'));
addRoute('workspaces', page('workspaces'));
addRoute('audit', page('audit'));
addRoute('plugins/*', page('plugin'));

try {
  await signedIn();
  const main = drawShell();
  addNavLink({ label: 'Jobs', path: 'jobs', icon: 'jobs' });
  addNavLink({ label: 'Clusters', path: 'clusters', icon: 'clusters' });
  addNavLink({ label: 'Infrastructure', path: 'infra', icon: 'infra' });
  addNavLink({ label: 'Usage', path: 'usage', icon: 'usage' });
  if (me.canAct) addNavLink({ label: 'Launch', path: 'launch', icon: 'launch' });
  addNavLink({ label: 'Tokens', path: 'tokens', icon: 'key', group: 'Access' });
  if (me.isAdmin) {
    addNavLink({ label: 'Users', path: 'users', icon: 'users', group: 'Access' });
    addNavLink({ label: 'Workspaces', path: 'workspaces', icon: 'folder', group: 'Access' });
    addNavLink({ label: 'Audit log', path: 'audit', icon: 'audit', group: 'Access' });
  }
  if (me.canAct) watchLogins();
  startRouter(main);
  loadPlugins(main);
} catch (error) {
  document.body.replaceChildren(failure(error, () => location.reload()));
}
