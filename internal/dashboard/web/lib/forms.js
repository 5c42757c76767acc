// Fields, and forms that show the server's refusal and keep what was typed.
import { h } from './dom.js';
import { prose } from './states.js';

export const field = (label, control, hint) => h('label', { class: 'field' }, h('span', null, label), control, hint && h('small', null, prose(hint)));

export const checkbox = (label, props) => h('label', { class: 'check' }, h('input', { type: 'checkbox', ...props }), label);

/** The options are values, or pairs of value and label. */
export const select = (props, options, chosen) => h('select', props, options.map((option) => {
  const [value, label = value] = [option].flat();
  return h('option', { value, selected: String(value) === String(chosen) }, label);
}));

/** A search box that reports its text once the typing pauses. "/" goes to it. */
export function searchBox(label, value, changed) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && changed(target.value.trim()), 200);
  };
  return h('input', { type: 'search', placeholder: label, 'aria-label': label, value, oninput, autocomplete: 'off', spellcheck: 'false' });
}

/** submit is given the named fields' values and the form. What it throws is shown above the button. */
export function form({ fields, action, submit, danger, beside }) {
  const problem = h('p', { class: 'notice bad', role: 'alert', hidden: true });
  const button = h('button', { type: 'submit', class: danger ? 'danger solid' : 'primary' }, action);
  const element = h('form', { class: 'stack' }, fields, problem, h('div', { class: 'actions end' }, beside, button));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    button.ariaBusy = 'true'; // not disabled, which would lose the focus
    problem.hidden = true;
    try {
      await submit(Object.fromEntries(new FormData(element)), element);
    } catch (error) {
      problem.replaceChildren(prose(error.message));
      problem.hidden = false;
    } finally {
      button.ariaBusy = null;
    }
  };
  return element;
}
