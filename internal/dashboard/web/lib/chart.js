// Charts over time. The plot is an SVG that stretches, and its labels are HTML, so nothing is measured or redrawn on a resize.
import { h, svg } from './dom.js';
import { number } from './format.js';

/** The least round number that is no less than x, and whose half is round too. */
function roundUp(x) {
  if (!(x > 0)) return 1;
  const unit = 10 ** Math.floor(Math.log10(x));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((n) => n * unit >= x * 0.999999);
}

const grains = {
  second: { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' },
  minute: { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' },
  day: { month: 'short', day: 'numeric' },
};
const formats = {};

/** A time to the second, the minute or the day. */
export const clock = (at, grain) => (formats[grain] ??= new Intl.DateTimeFormat(undefined, grains[grain])).format(at * 1000);

/** At most five round times of the reader's zone, each {at, label}. */
function timeTicks(from, to) {
  const day = 86400;
  const least = (to - from) / 4.5;
  const step = [5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].find((s) => s >= least) ?? Math.ceil(least / day) * day;
  const zone = new Date(to * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let at = Math.ceil((from - zone) / step) * step + zone; at < to; at += step) {
    ticks.push({ at, label: clock(at, (at - zone) % day === 0 ? 'day' : step < 60 ? 'second' : 'minute') });
  }
  return ticks;
}

/**
 * What the charts share. places are the items' shares of the width. The pointer and the arrow keys
 * call pick(index), and leaving calls pick(). reading is what the item at index says.
 */
function frame({ label, tone, top, ticks, places, index, pick, reading }, ...marks) {
  const last = places.length - 1;
  const onpointermove = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    const distances = places.map((place) => Math.abs(place - (clientX - box.left) / box.width));
    pick(distances.indexOf(Math.min(...distances)));
  };
  const onkeydown = (event) => {
    const from = index ?? last;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, PageUp: from - 10, PageDown: from + 10, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    pick(Math.min(Math.max(to, 0), last));
  };
  return h('figure', { class: ['chart', tone] },
    h('figcaption', null, h('h3', null, label), h('span', { class: 'muted' }, reading)),
    h('div', { class: 'chart-scale', 'aria-hidden': true }, [top, top / 2, 0].map((value) => h('span', null, number(value, top < 0.1 ? 4 : top < 10 ? 2 : 1)))),
    h('div', {
      class: 'chart-plot', tabindex: 0, role: 'slider', 'aria-label': label, 'aria-valuemin': 0, 'aria-valuemax': last, 'aria-valuenow': index ?? last,
      'aria-valuetext': reading.textContent, onpointermove, onpointerdown: onpointermove, onkeydown,
      onpointerleave: ({ pointerType }) => pointerType === 'touch' || pick(), onblur: () => pick(),
    }, svg('svg', { viewBox: '0 0 1000 100', preserveAspectRatio: 'none', 'aria-hidden': true },
      svg('path', { class: 'chart-grid', d: 'M0 0H1000M0 50H1000M0 100H1000' }), marks)),
    h('div', { class: 'chart-times', 'aria-hidden': true }, ticks.filter(({ share }) => share > 0.04 && share < 0.95)
      .map((tick) => h('span', { style: { left: `${(100 * tick.share).toFixed(2)}%` } }, tick.label))));
}

/**
 * A line with a band around it. points are {time, mean, min, max}, oldest first, each covering step seconds;
 * a missing step breaks the line. limit, if there is one, is dashed. chosen is a time, and choose changes it.
 */
export function lineChart({ label, tone, points, step, from, to, limit, describe, chosen, choose }) {
  const peak = Math.max(...points.map((p) => p.max));
  const top = limit && peak <= limit * 1.02 ? limit : roundUp(peak);
  const share = (at) => Math.min(Math.max((at - from) / (to - from), 0), 1);
  const spot = (at, value) => `${(1000 * share(at)).toFixed(1)} ${(100 - (100 * value) / top).toFixed(1)}`;
  const runs = [];
  points.forEach((p, i) => (i && p.time - points[i - 1].time <= step ? runs.at(-1).push(p) : runs.push([p])));
  const trace = (run, value) => [spot(run[0].time, value(run[0])), ...run.map((p) => spot(p.time + step / 2, value(p))), spot(run.at(-1).time + step, value(run.at(-1)))];
  const area = (high, low) => runs.map((run) => `M${[...trace(run, high), ...trace(run, low).reverse()].join('L')}Z`).join('');
  const found = points.findIndex((p) => p.time === chosen);
  const index = found < 0 ? undefined : found;
  const shown = points.at(index ?? -1);
  const when = `${to - from > 43200 ? `${clock(shown.time, 'day')} ` : ''}${clock(shown.time, step < 60 ? 'second' : 'minute')}`;
  return frame({
    label, tone, top, index, places: points.map((p) => share(p.time + step / 2)), pick: (i) => choose(points[i]?.time),
    ticks: timeTicks(from, to).map((tick) => ({ ...tick, share: share(tick.at) })),
    reading: h('span', null, describe(shown), ` at ${when}`),
  },
  svg('path', { class: 'chart-area', d: area((p) => p.mean, () => 0) }),
  svg('path', { class: 'chart-band', d: area((p) => p.max, (p) => p.min) }),
  limit > 0 && svg('path', { class: 'chart-limit', d: `M${spot(from, limit)}H1000` }),
  svg('path', { class: 'chart-line', d: runs.map((run) => `M${trace(run, (p) => p.mean).join('L')}`).join('') }),
  index !== undefined && svg('path', { class: 'chart-cursor', d: `M${spot(shown.time + step / 2, 0)}V0` }));
}

/** Bars of {label, value}. chosen is an index, and choose changes it. summary is said while none is chosen. */
export function barChart({ label, tone, bars, describe, summary, chosen, choose }) {
  const top = roundUp(Math.max(...bars.map((bar) => bar.value)));
  const width = 1000 / bars.length;
  const places = bars.map((_, i) => (i + 0.5) / bars.length);
  const every = Math.ceil(bars.length / 5);
  return frame({
    label, tone, top, places, index: chosen, pick: choose,
    ticks: bars.map((bar, i) => ({ label: bar.label, share: places[i] })).filter((_, i) => i % every === Math.floor(every / 2)),
    reading: h('span', null, bars[chosen] ? describe(bars[chosen]) : summary),
  }, bars.map((bar, i) => svg('rect', {
    class: ['chart-bar', i === chosen && 'chosen'], x: (i + 0.14) * width, width: 0.72 * width, y: 100 - (100 * bar.value) / top, height: (100 * bar.value) / top,
  })));
}
