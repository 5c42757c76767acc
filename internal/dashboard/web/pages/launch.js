// Launches a task file that is pasted in, and shows its faults at their lines as it is typed.
import { ApiError, post } from '../lib/api.js';
import { ask, attempt, toast } from '../lib/dialogs.js';
import { h, patch } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { form, select } from '../lib/forms.js';
import { icon } from '../lib/icons.js';
import { followInDialog } from '../lib/request.js';
import { href, navigate } from '../lib/router.js';
import { me } from '../lib/session.js';
import { forbidden, prose } from '../lib/states.js';
import { card, pageHead } from '../lib/ui.js';
import { chooseWorkspace } from '../lib/workspace.js';
import { editor } from './launch/editor.js';
import { examples } from './launch/examples.js';
import { options } from './launch/options.js';

const maxBytes = 1 << 20;
const typingPause = 250;
const controls = { '--name': 'Name', '--infra': 'Where', '--env': 'Variable', '--secret': 'Secret' };

/** The text outlasts a visit to another page. It may hold secrets, so it is written nowhere. */
let draft = examples.Hello;

const errorsOf = (report) => report.findings.filter((f) => f.severity === 'error');

/** Has the findings speak of this page's fields, where the server's speak of flags. */
function reword(report) {
  const unset = (f) => report.unset.some((v) => f.field === `${v.secret ? 'secrets' : 'envs'}.${v.name}`);
  return { ...report, findings: report.findings.map((f) => (unset(f) ? { ...f, message: 'has no value; give it one here, or under Variables and secrets' } : f)) };
}

function verdict(report, goTo) {
  const line = (tone, picture, ...content) => h('li', { class: tone }, icon(picture), content);
  const finding = (f) => line(f.severity === 'error' ? 'bad' : 'warn', f.severity === 'error' ? 'close' : 'alert',
    h('span', { class: 'unseen' }, f.severity),
    f.line ? h('button', { type: 'button', class: 'place', onclick: () => goTo(f.line) }, `Line ${f.line}`) : h('strong', null, controls[f.flag] ?? 'File'),
    h('span', { class: 'prose' }, f.field && [h('code', null, f.field), ' '], f.message));
  const summary = report.tasks.map((t) => `${report.tasks.length > 1 ? `${t.name}: ` : ''}${t.resources}${t.infra === '*' ? '' : ` on ${t.infra}`}`).join(', ');
  return [
    report.findings.map(finding),
    report.more && line('bad', 'close', 'There are more errors; mend these first.'),
    errorsOf(report).length === 0 && line('good', 'check', h('span', null, 'No errors. ', h('span', { class: 'muted' }, `It asks for ${summary}.`))),
  ];
}

function judgeJob({ job_id: id, status, reason }) {
  if (status === 'FAILED_PRECHECKS') throw new ApiError(409, `Job ${id} can never run: ${reason}`);
}

export default async function show({ root, query, signal }) {
  root.append(pageHead({ title: 'Launch' }));
  if (!me.canAct) {
    root.append(forbidden('A viewer may only read. To launch a task, ask an admin for the role `user`.'));
    return;
  }
  const workspaces = await chooseWorkspace(query.get('workspace'), signal);
  const findings = h('ul', { class: 'findings', id: 'findings', role: 'status' });
  const file = editor({ label: 'Task file', describedBy: 'findings', changed });
  const chosen = options({ query, workspaces, signal, changed });
  let timer;
  let turn = 0;

  /** Judges what is there now. Only the latest answer is shown. */
  async function lint() {
    clearTimeout(timer);
    const mine = ++turn;
    const show = (marks, ...lines) => {
      if (mine !== turn) return;
      file.mark(marks);
      patch(findings, lines);
    };
    try {
      if (!file.text().trim()) throw new ApiError(400, 'There is no task yet. Paste a task file, open one, or choose an example.');
      const report = reword(await post('/lint', { task: file.text(), overrides: chosen.overrides(), managed: chosen.isJob(), no_uploads: true }));
      show(report.findings, verdict(report, file.goTo));
      if (mine === turn && report.tasks.length > 0) chosen.learn(report);
      return report;
    } catch (error) {
      show([], h('li', { class: 'idle' }, icon('alert'), prose(error.message)));
      throw error;
    }
  }

  function changed() {
    draft = file.text();
    turn++;
    clearTimeout(timer);
    timer = setTimeout(() => lint().catch(() => {}), typingPause); // it has shown why
    launcher.querySelector('[role=alert]').hidden = true;
  }

  async function replace(text) {
    const own = file.text().trim() && !Object.values(examples).includes(file.text());
    if (own && !await ask({ title: 'Replace the task file?', text: 'What is in the editor now is lost.', action: 'Replace it', submit() {} })) return;
    file.setText(text);
    changed();
  }

  async function launch() {
    const errors = errorsOf(await lint());
    if (errors.length > 0) {
      if (errors[0].line) file.goTo(errors[0].line);
      throw new ApiError(400, `Nothing was launched. Mend the ${count(errors.length, 'error').replace(/^1 /, '')} shown under the file first.`);
    }
    const job = chosen.isJob();
    const { path, body } = chosen.call(file.text());
    const done = await followInDialog({
      title: job ? 'Submitting the job' : `Launching ${body.cluster_name || 'a cluster'}`, path, body, headers: chosen.headers(),
      cancel: !job && 'Cancel the launch', judge: job ? judgeJob : undefined,
      onhide: () => signal.aborted || navigate(href(job ? 'jobs' : 'clusters')),
    });
    if (!done || signal.aborted) return;
    toast(job ? `Submitted job ${done.result.job_id}.` : `Launched \`${done.result.cluster_name}\`.`);
    navigate(job ? href('jobs', done.result.job_id) : href('clusters', done.result.cluster_name));
  }

  const opener = h('input', {
    type: 'file', hidden: true,
    onchange: () => attempt(async () => {
      const [picked] = opener.files;
      opener.value = '';
      if (picked?.size > maxBytes) throw new Error(`\`${picked.name}\` is over the limit of 1 MB for a task file.`);
      if (picked) await replace(await picked.text());
    }),
  });
  const starters = select({
    'aria-label': 'Examples',
    onchange: ({ target }) => {
      if (target.value) replace(examples[target.value]);
      target.value = '';
    },
  }, [['', 'Examples…'], ...Object.keys(examples)]);
  const launcher = form({ fields: chosen.element, action: 'Launch', submit: launch, beside: h('small', { class: 'wide' }, 'Ctrl+Enter') });

  root.append(h('div', {
    class: 'launch',
    onkeydown: (event) => {
      if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      launcher.requestSubmit();
    },
  },
  card({ title: 'Task file', flush: true, actions: [starters, h('button', { onclick: () => opener.click() }, 'Open a file'), opener] }, file.element, findings),
  card({}, launcher)));
  file.setText(draft);
  signal.addEventListener('abort', () => clearTimeout(timer));
  await lint().catch(() => {}); // it has shown why
}
