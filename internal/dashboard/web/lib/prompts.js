// Puts a login's questions to the person. An answer goes from its field to the socket, and nowhere else.
import { keyed } from './api.js';
import { dialog } from './dialogs.js';
import { h } from './dom.js';
import { prose } from './states.js';

const interrupt = '\x03';
const refusal = /^(Permission denied, please try again|Wrong passphrase)\.$/;

/** Opens the session that a request's log announced. Its dialog lasts as long as the login has use for it. */
export function answerLogin(session) {
  const address = new URL(keyed('/ssh-interactive-auth', { session_id: session, questions: true }), location.href);
  address.protocol = address.protocol.replace('http', 'ws');
  const socket = new WebSocket(address);
  socket.binaryType = 'arraybuffer';
  const send = (text) => socket.readyState === WebSocket.OPEN && socket.send(new TextEncoder().encode(text));

  const who = h('p', { hidden: true });
  const said = h('pre', { class: 'site-words', hidden: true, tabindex: 0 });
  const wrong = h('p', { class: 'notice bad', role: 'alert', hidden: true }, 'That was not accepted. Try again.');
  const label = h('span');
  const input = h('input', { name: 'answer', type: 'password', maxlength: 8192, autocapitalize: 'off', spellcheck: 'false' });
  const question = h('label', { class: 'field', hidden: true }, label, input,
    h('small', null, 'It goes to the site and is never stored. You have 3 minutes.'));
  const waiting = h('p', { class: 'waiting muted', role: 'status' }, h('span', { class: 'spinner' }), 'Waiting for the site…');
  const submit = h('button', { type: 'submit', class: 'primary', disabled: true }, 'Continue');
  const decoder = new TextDecoder();
  let text = ''; // since the last answer
  let echoing = false; // the site's next line is the answer again
  let element;

  function showLines(lines) {
    wrong.hidden = !lines.some((line) => refusal.test(line));
    said.textContent = lines.filter((line) => !refusal.test(line)).join('\n').trim();
    said.hidden = !said.textContent;
  }

  function setAsking(asking) {
    question.hidden = submit.disabled = !asking;
    waiting.hidden = asking;
    input.value = '';
  }

  function ask({ echo }) {
    const lines = text.trimEnd().split('\r\n');
    // Jump hosts share the session, and the server writes who asks before the host's own words.
    const asker = lines.map((line) => /^\((\S+)@(\S+)\) /.exec(line)).findLast(Boolean);
    const words = lines.map((line) => (line === asker?.input ? line.slice(asker[0].length) : line));
    label.textContent = words.pop().replace(/:$/, '') || 'Answer';
    who.replaceChildren(asker ? prose(`\`${asker[2]}\` has a question for the account \`${asker[1]}\`.`) : '');
    who.hidden = !asker;
    showLines(words);
    input.type = echo ? 'text' : 'password';
    input.autocomplete = /code|one-time|otp|token/i.test(label.textContent) ? 'one-time-code' : 'off';
    setAsking(true);
    input.focus();
  }

  function hear(bytes) {
    text += decoder.decode(bytes, { stream: true });
    if (echoing && text.includes('\n')) [text, echoing] = [text.slice(text.indexOf('\n') + 1), false];
    if (!echoing) showLines(text.split('\r\n').slice(0, -1));
  }

  function onsubmit(event) {
    event.preventDefault();
    send(`${input.value}\r`);
    [text, echoing] = ['', true];
    showLines([]);
    setAsking(false);
  }

  socket.onopen = () => {
    element = dialog({ title: 'Log in to the site', onclose: () => { send(interrupt); socket.close(); } },
      h('form', { class: 'stack login-prompt', onsubmit }, who, said, wrong, question, waiting,
        h('div', { class: 'actions end' }, h('button', { type: 'button', onclick: () => element.close() }, 'Cancel'), submit)));
  };
  socket.onmessage = ({ data }) => (typeof data === 'string' ? ask(JSON.parse(data)) : hear(data));
  socket.onclose = () => { // the request says how the login ended
    input.value = '';
    element?.close();
  };
}
