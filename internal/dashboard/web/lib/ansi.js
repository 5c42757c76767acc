// Turns a line with terminal colour codes into spans. Every other control sequence is dropped, and the text stays text.
import { h } from './dom.js';

const control = /\x1b\[([0-?]*)[ -/]*([@-~]?)|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0b-\x1f\x7f]/g;
const switches = { 1: 'bold', 2: 'dim', 3: 'italic', 4: 'underline' };
const endings = { 22: ['bold', 'dim'], 23: ['italic'], 24: ['underline'], 39: ['color'], 49: ['background'] };

/** One of the 256 colours. The first 16 are the theme's. */
function indexed(n) {
  if (n < 16) return `var(--ansi-${n % 8})`;
  if (n >= 232) return `rgb(${Array(3).fill(8 + 10 * (n - 232)).join(' ')})`;
  return `rgb(${[36, 6, 1].map((step) => Math.floor((n - 16) / step) % 6).map((level) => level && 55 + 40 * level).join(' ')})`;
}

/** The look that follows from a "select graphic rendition" sequence. */
function restyle(before, parameters) {
  let look = { ...before };
  const codes = parameters.replaceAll('::', ':').split(/[;:]/).map((code) => Number.parseInt(code, 10) || 0);
  while (codes.length) {
    const code = codes.shift();
    const tens = Math.floor(code / 10);
    const part = tens === 3 || tens === 9 ? 'color' : 'background';
    if (code === 0) look = {};
    else if (switches[code]) look[switches[code]] = true;
    else if (endings[code]) endings[code].forEach((name) => delete look[name]);
    else if (code === 38 || code === 48) look[part] = codes.shift() === 5 ? indexed(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3).join(' ')})`;
    else if ([3, 4, 9, 10].includes(tens) && code % 10 < 8) look[part] = indexed(code % 10);
  }
  return look;
}

function runsOf(line) {
  const runs = [];
  let look = {};
  let from = 0;
  for (const found of line.matchAll(control)) {
    runs.push({ text: line.slice(from, found.index), look });
    if (found[2] === 'm') look = restyle(look, found[1]);
    from = found.index + found[0].length;
  }
  return [...runs, { text: line.slice(from), look }].filter((run) => run.text);
}

function paint(look, content) {
  if (!Object.keys(look).length) return content;
  const style = { ...(look.color && { '--ink': look.color }), ...(look.background && { '--paper': look.background }) };
  return h('span', { class: ['ansi', look.color && 'ink', ...Object.values(switches).filter((name) => look[name])], style }, content);
}

/** The nodes for a line, with each occurrence of sought marked, whatever its case and its colours. */
export function ansi(line, sought) {
  const runs = runsOf(line);
  const pattern = sought && new RegExp(sought.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'giu');
  const hits = pattern ? [...runs.map((run) => run.text).join('').matchAll(pattern)].map((hit) => [hit.index, hit.index + hit[0].length]) : [];
  let start = 0;
  return runs.map(({ text, look }) => {
    const parts = [];
    let done = 0;
    for (const [from, to] of hits.filter((hit) => hit[1] > start && hit[0] < start + text.length)) {
      const begins = Math.max(from - start, 0);
      parts.push(text.slice(done, begins), h('mark', null, text.slice(begins, to - start)));
      done = to - start;
    }
    start += text.length;
    return paint(look, [...parts, text.slice(done)]);
  });
}
