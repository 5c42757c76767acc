// Numbers and times for people. Times are seconds since the epoch, as in the API.
import { h } from './dom.js';

export const now = () => Date.now() / 1000;

export const number = (n, digits = 0) => n.toLocaleString('en', { maximumFractionDigits: digits });

/** count(2, 'node') is "2 nodes". */
export const count = (n, noun, plural = `${noun}s`) => `${number(n, 2)} ${n === 1 ? noun : plural}`;

/** In its two largest units: 0.4s, 42s, 3m 5s, 2h 10m, 3d 4h. */
export function duration(seconds) {
  if (seconds < 9.95) return `${number(Math.max(seconds, 0), 1)}s`;
  const whole = Math.round(seconds);
  const parts = [[Math.floor(whole / 86400), 'd'], [Math.floor(whole / 3600) % 24, 'h'], [Math.floor(whole / 60) % 60, 'm'], [whole % 60, 's']];
  const first = parts.findIndex(([n]) => n > 0);
  return parts.slice(first, first + 2).filter(([n]) => n > 0).map((part) => part.join('')).join(' ');
}

export function bytes(n) {
  const power = Math.min(Math.max(Math.floor(Math.log2(n) / 10), 0), 4);
  return `${number(n / 1024 ** power, 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });

/** The date and time, in the reader's zone. */
export const moment = (at) => dateAndTime.format(at * 1000);

/** An element such as "5m ago" or "in 3d", with the moment as its title. No time is a dash. */
export function ago(at) {
  if (!at) return h('span', { class: 'muted' }, '–');
  const since = now() - at;
  const span = duration(Math.round(Math.abs(since))).split(' ')[0];
  const text = Math.abs(since) < 5 ? 'just now' : since < 0 ? `in ${span}` : `${span} ago`;
  return h('time', { datetime: new Date(at * 1000).toISOString(), title: moment(at) }, text);
}

/** FAILED_SETUP is "Failed setup". */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll('_', ' ');
