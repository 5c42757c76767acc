// The statuses of jobs in a few groups, to filter by and to count.
import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { choices, toneOf } from '../../lib/ui.js';

export const groups = {
  running: { label: 'Running', statuses: ['RUNNING'] },
  waiting: { label: 'Waiting', statuses: ['PENDING', 'STARTING'] },
  recovering: { label: 'Recovering', statuses: ['RECOVERING'] },
  succeeded: { label: 'Succeeded', statuses: ['SUCCEEDED'] },
  failed: { label: 'Failed', statuses: ['FAILED', 'FAILED_SETUP', 'FAILED_PRECHECKS', 'FAILED_NO_RESOURCE', 'FAILED_CONTROLLER'] },
  cancelled: { label: 'Cancelled', statuses: ['CANCELLED', 'CANCELLING'] },
};

export const sum = (counts, statuses = Object.keys(counts)) => statuses.reduce((total, status) => total + (counts[status] ?? 0), 0);

export function statusChoices(counts, chosen, choose) {
  const options = Object.entries(groups).map(([value, { label, statuses }]) => (
    { value, label, count: sum(counts, statuses), tone: sum(counts, statuses) > 0 && toneOf(statuses.at(value === 'waiting' ? -1 : 0)) }));
  return choices('Status', [{ value: '', label: 'All', count: sum(counts) }, ...options], chosen, choose);
}

/** A sweep's members by group, those that have ended first. */
const shares = (counts) => ['succeeded', 'failed', 'cancelled', 'running', 'recovering', 'waiting']
  .map((group) => ({ group, members: sum(counts, groups[group].statuses) })).filter(({ members }) => members > 0);

/** "3 succeeded, 1 failed". */
export const tally = (counts) => shares(counts).map(({ group, members }) => `${number(members)} ${group}`).join(', ');

/** The same as a bar, in which those that wait are the empty part. */
export const progress = (counts) => h('span', { class: 'sweep-bar', 'aria-hidden': true }, shares(counts).map(({ group, members }) => (
  h('span', { class: group !== 'waiting' && toneOf(groups[group].statuses[0]), 'data-key': group, style: { 'flex-grow': members } }))));

/** What a job that is well says of itself repeats its row. */
export const details = (row) => row.status !== 'SUCCEEDED' && !/^Attempt \d+ runs on /.test(row.details)
  && h('span', { class: 'muted', title: row.details }, row.details.replace(/^Attempt \d+ ended: /, ''));
