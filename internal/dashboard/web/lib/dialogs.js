// What appears over a page: dialogs and toasts.
import { h } from './dom.js';
import { form } from './forms.js';
import { icon } from './icons.js';
import { prose } from './states.js';

/** Opens a modal dialog and returns it. Escape, its own button, close() and leaving the page all close it. */
export function dialog({ title, wide, onclose }, ...content) {
  const element = h('dialog', { class: wide && 'wide-dialog', 'aria-label': title },
    h('div', { class: 'card-body stack' }, h('h2', null, title), content),
    h('button', { class: 'quiet square close', 'aria-label': 'Close', onclick: () => element.close() }, icon('close')));
  const open = new AbortController();
  element.addEventListener('close', () => { open.abort(); element.remove(); onclose?.(); });
  addEventListener('aloft:navigated', () => element.close(), { signal: open.signal });
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A dialog with a form (see form). It resolves to {result} with what submit returned,
 * or to undefined if it was dismissed. With no fields, it asks for confirmation.
 */
export function ask({ title, text, fields, action, danger, dismiss = 'Cancel', wide, submit }) {
  return new Promise((resolve) => {
    const element = dialog({ title, wide, onclose: resolve }, text && h('p', null, prose(text)), form({
      fields, action, danger,
      beside: h('button', { type: 'button', onclick: () => element.close() }, dismiss),
      submit: async (...args) => {
        resolve({ result: await submit(...args) });
        element.close();
      },
    }));
  });
}

const toasts = h('div', { class: 'toasts', role: 'status' });

/** Says that something has happened. The tone is good or bad; bad ones stay until they are closed. */
export function toast(text, tone = 'good') {
  const element = h('div', { class: ['notice', tone] }, prose(text),
    h('button', { class: 'quiet square', 'aria-label': 'Dismiss', onclick: () => element.remove() }, icon('close')));
  if (!toasts.isConnected) document.body.append(toasts);
  toasts.append(element);
  if (tone !== 'bad') setTimeout(() => element.remove(), 6000);
}

/** Runs an action, and shows what it throws as a toast. */
export const attempt = async (action) => {
  try {
    await action();
  } catch (error) {
    toast(error.message, 'bad');
  }
};
