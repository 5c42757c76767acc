// Tables, sorted and paged by whoever gives them their rows.
import { h } from './dom.js';
import { number } from './format.js';

/**
 * A column is {label, cell(row), class, clip, sort}. Its classes: num aligns right, wide hides it on a phone, grow
 * takes the spare width and cuts text off, wrap wraps. In a table without grow, those with clip (short, place, name or
 * long) give way together when there is too little room. sort is the name that onsort({by, descending}) is
 * given. key(row) tells rows apart. A click on a row follows its link of the class row-link.
 */
export function table({ label, columns, rows, key, sort, onsort }) {
  const shown = columns.filter(Boolean);
  const head = (column) => {
    const sorted = column.sort && column.sort === sort?.by;
    const onclick = () => onsort({ by: column.sort, descending: sorted ? !sort.descending : Boolean(column.descending) });
    return h('th', { scope: 'col', class: column.class, 'aria-sort': sorted ? (sort.descending ? 'descending' : 'ascending') : undefined },
      column.sort ? h('button', { type: 'button', onclick }, column.label) : column.label || h('span', { class: 'unseen' }, 'Actions'));
  };
  return h('div', { class: 'table' }, h('table', { 'aria-label': label },
    h('thead', null, h('tr', null, shown.map(head))),
    h('tbody', { onclick: followRow }, rows.map((row) => h('tr', { 'data-key': key?.(row) }, shown.map((column) => h('td', { class: column.class }, content(column, row))))))));
}

function content({ cell, clip }, row) {
  if (!clip) return cell(row);
  const text = h('div', null, cell(row));
  return h('div', { class: ['clip', `clip-${clip}`], title: text.textContent }, text);
}

function followRow({ target }) {
  if (!target.closest('a, button, input, select, summary') && getSelection().isCollapsed) target.closest('tr')?.querySelector('a.row-link')?.click();
}

/** "51–100 of 1,234", and buttons that call go(page). Pages count from 1. Without a total, more says whether one follows. */
export function pager({ page, size, shown, total, more = page * size < total, go }) {
  const first = (page - 1) * size;
  const button = (label, to, possible) => h('button', { type: 'button', 'aria-disabled': !possible, onclick: () => possible && go(to) }, label);
  return h('footer', { class: 'pager' },
    h('span', { class: 'muted' }, shown ? `${number(first + 1)}–${number(first + shown)}` : '0', total !== undefined && ` of ${number(total)}`),
    (page > 1 || more) && h('div', { class: 'actions' }, button('Previous', page - 1, page > 1), button('Next', page + 1, more)));
}
