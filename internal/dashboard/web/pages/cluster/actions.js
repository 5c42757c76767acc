// What a person may do to a cluster.
import { post } from '../../lib/api.js';
import { ask, toast } from '../../lib/dialogs.js';
import { h } from '../../lib/dom.js';
import { field, select } from '../../lib/forms.js';
import { follow, followInDialog } from '../../lib/request.js';
import { href } from '../../lib/router.js';
import { isMine, me } from '../../lib/session.js';

/** A managed job's cluster takes no orders. */
export const takesOrders = (c) => me.canAct && !c.job_id && !c.pool && c.status !== 'TERMINATED';

/** Orders go by name, so this makes sure that the name has not passed to another cluster. */
async function stillNamed(c) {
  const { cluster_hash: now } = await post('/cluster_detail', { cluster_name: c.name });
  if (now !== c.cluster_hash) throw new Error(`Another cluster is called ${c.name} now; open it from the list.`);
}

/** An order that is soon over. */
async function order(c, path, body, done) {
  await stillNamed(c);
  await follow(path, { cluster_name: c.name, ...body });
  toast(done);
}

/** An order that has phases to show, after a question. */
async function change(c, question, path, title, done) {
  if (await ask({ ...question, submit: () => stillNamed(c) }) && await followInDialog({ title, path, body: { cluster_name: c.name } })) toast(done);
}

const whose = (c) => (isMine(c) ? '' : `It belongs to ${c.user_name}. `);

const down = (c) => change(c, {
  title: `Take ${c.name} down?`, action: 'Take it down', danger: true, dismiss: 'Keep it',
  text: `${whose(c)}Its jobs are cancelled, its nodes given back and its files deleted. Its logs stay.${c.pool ? ` Pool ${c.pool} then replaces it, and runs those jobs again.` : ''}`,
}, '/down', `Taking ${c.name} down`, `${c.name} is down.`);

const stop = (c) => change(c, {
  title: `Stop ${c.name}?`, action: 'Stop it', danger: true, dismiss: 'Keep it up',
  text: `${whose(c)}Its jobs are cancelled and its nodes given back. Its files are kept for the next start.`,
}, '/stop', `Stopping ${c.name}`, `${c.name} is stopped.`);

const restart = (c) => change(c, {
  title: `Start ${c.name}?`, action: 'Start it', text: `It asks ${c.infra} for nodes of the same size, and holds them until it is stopped.`,
}, '/start', `Starting ${c.name}`, `${c.name} is up.`);

const autostop = (c) => ask({
  title: `Autostop of ${c.name}`, action: 'Save',
  fields: [
    field('When it is idle', select({ name: 'then' }, [c.can_stop && ['stop', 'Stop it, and keep its files'], ['down', 'Take it down'], ['off', 'Leave it up']].filter(Boolean), c.to_down ? 'down' : 'stop')),
    field('Idle minutes', h('input', { name: 'minutes', type: 'number', min: 0, step: 1, required: true, value: c.autostop < 0 ? 30 : c.autostop }), 'Counted from now, or from the end of what it waits for.'),
    field('Wait for', select({ name: 'wait' }, [['jobs_and_ssh', 'Jobs and SSH sessions'], ['jobs', 'Jobs'], ['none', 'Nothing']], c.wait_for)),
  ],
  submit: ({ then, minutes, wait }) => (then === 'off' ? order(c, '/autostop', { idle_minutes: -1 }, `Autostop of ${c.name} is off.`)
    : order(c, '/autostop', { idle_minutes: Number(minutes), down: then === 'down', wait_for: wait }, `Autostop of ${c.name} is set.`)),
});

export const cancelJob = (c, job) => ask({
  title: `Cancel job ${job.job_id}?`, action: 'Cancel the job', danger: true, dismiss: 'Keep it',
  text: 'Its processes are ended on every node. The cluster stays up.',
  submit: () => order(c, '/cancel', { job_ids: [job.job_id] }, `Job ${job.job_id} is cancelled.`),
});

export function actions(c) {
  if (c.job_id) return h('a', { class: 'button', href: href('jobs', c.job_id) }, `Job ${c.job_id}`);
  if (c.pool && me.canAct && c.status !== 'TERMINATED') return h('button', { class: 'danger', 'data-key': 'Take down', onclick: () => down(c) }, 'Take down');
  const button = (label, act, props) => h('button', { 'data-key': label, onclick: () => act(c), ...props }, label);
  return takesOrders(c) && [
    c.status === 'UP' && button('Autostop', autostop),
    c.status === 'UP' && c.can_stop && button('Stop', stop),
    c.status !== 'UP' && !c.allocation && c.cluster_ever_up && isMine(c) && button('Start', restart),
    button('Take down', down, { class: 'danger' }),
  ];
}
