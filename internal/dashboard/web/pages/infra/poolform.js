// The form that defines an SSH node pool.
import { ApiError, call, get, post } from '../../lib/api.js';
import { ask, toast } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { checkbox, field, select } from '../../lib/forms.js';

const path = '/ssh_node_pools';
const keyFolder = '~/.sky/ssh_keys/';
const maxKeyBytes = 64 << 10;
const runtimes = [['', 'The first that works'], 'docker', 'podman', 'apptainer', 'singularity'];

const plain = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };
const addressOf = (host) => host.ip ?? host;

/** The name holds the pool's, and a number if need be: a key that is replaced would change other pools. */
async function uploadKey(pool, file) {
  if (file.size > maxKeyBytes) throw new ApiError(413, `${file.name} is over 64 KiB, so it is not an SSH key; choose the private key's file.`);
  const taken = await get(`${path}/keys`);
  let name = pool;
  for (let n = 2; taken.includes(name); n++) name = `${pool}-${n}`;
  const body = new FormData();
  body.set('key_name', name);
  body.set('key_file', file);
  return (await (await call('POST', `${path}/keys`, { body })).json()).key_path;
}

function definitionOf(typed, before) {
  const texts = ['user', 'identity_file', 'workdir', 'checkpoint_dir', 'container_runtime'].map((name) => [name, typed[name].trim()]);
  const given = [...texts, ['password', typed.password], ['port', Number(typed.port)], ['system_ssh', Boolean(typed.system_ssh)]].filter(([, value]) => value);
  // A host that has settings of its own keeps them.
  const hosts = typed.hosts.split(/[\s,]+/).filter(Boolean).map((address) => before.hosts.find((host) => addressOf(host) === address) ?? address);
  return { ...Object.fromEntries(given), hosts };
}

function fields(pool, before, keys) {
  const input = (name, props) => h('input', { name, value: before[name], ...plain, ...props });
  const special = before.hosts.filter((host) => host.ip).map(addressOf);
  return [
    pool?.source === 'file' && h('p', { class: 'notice info' }, "The server's file defines this pool. What you save here is in effect until that entry changes."),
    !pool && field('Name', input('name', { required: true, maxlength: 63, placeholder: 'lab' }), 'Tasks ask for it as `ssh/NAME`.'),
    field('Hosts', h('textarea', { name: 'hosts', class: 'mono', rows: 5, required: true, placeholder: '10.0.0.11\ngpu2.lab.example.org:2222', ...plain }, before.hosts.map(addressOf).join('\n')),
      `One a line: \`[USER@]ADDRESS[:PORT]\`, or an alias in the server's \`~/.ssh/config\`.${special.length ? ` These keep their own settings, but for passwords: ${special.join(', ')}.` : ''}`),
    h('div', { class: 'field-pair' },
      field('User', input('user'), 'All tasks run as this login.'),
      field('Port', input('port', { type: 'number', min: 1, max: 65535, placeholder: 22 })),
      field('Key on the server', [input('identity_file', { list: 'pool-keys', placeholder: '~/.ssh/id_ed25519' }),
        h('datalist', { id: 'pool-keys' }, keys.map((name) => h('option', { value: keyFolder + name })))], 'A path there, or a key that was sent before.'),
      field('Or send a private key', h('input', { type: 'file', name: 'key_file' }), 'The server keeps it encrypted.'),
      field('Password', input('password', { type: 'password', autocomplete: 'new-password' }),
        pool ? 'Saving drops a stored one: type it again to keep it.' : 'Kept encrypted. Without one, you are asked if a host wants it.')),
    h('details', { open: ['workdir', 'checkpoint_dir', 'container_runtime', 'system_ssh'].some((name) => before[name]) }, h('summary', null, 'Folders and containers'),
      h('div', { class: 'field-pair' },
        field("Aloft's folder on each host", input('workdir', { placeholder: '~/.aloft/pools' })),
        field('Shared folder for checkpoints', input('checkpoint_dir')),
        field('Container runtime', select({ name: 'container_runtime' }, runtimes, before.container_runtime ?? '')),
        checkbox("Run the system's ssh", { name: 'system_ssh', checked: before.system_ssh }))),
    checkbox('Deploy it now', { name: 'deploy', checked: true }),
  ];
}

/** Asks for a new pool, or for changes to a row of /ssh_node_pools/hosts. Resolves to {name, deploy} once that is saved. */
export async function editPool(pool) {
  const [definitions, keys] = await Promise.all([get(path), get(`${path}/keys`)]);
  const before = pool && Object.hasOwn(definitions, pool.pool_name) ? definitions[pool.pool_name] : { hosts: [] };
  const saved = await ask({
    title: pool ? `Edit ${pool.pool_name}` : 'Add a node pool', wide: true, action: 'Save', fields: fields(pool, before, keys),
    text: !pool && 'A host needs Linux and an SSH login: no sudo, internet, Python or Docker.',
    submit: async (typed, form) => {
      const name = pool?.pool_name ?? typed.name.trim();
      if (!pool && Object.hasOwn(await get(path), name)) throw new ApiError(409, `There is already a pool \`${name}\`; edit that one, or choose another name.`);
      if (typed.key_file.name) {
        // It is sent once, even if the definition is then refused.
        form.elements.identity_file.value = typed.identity_file = await uploadKey(name, typed.key_file);
        form.elements.key_file.value = '';
      }
      const { warnings = [] } = await post(path, { [name]: definitionOf(typed, before) });
      warnings.forEach((warning) => toast(warning, 'warn'));
      return { name, deploy: Boolean(typed.deploy) };
    },
  });
  return saved?.result;
}
