// Line drawings on a grid of 16.
import { svg } from './dom.js';

const ring = 'M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z';

const drawings = {
  alert: 'M8 2 1.5 13.5h13ZM8 6.5v3M8 11.5v.01',
  audit: 'M3.5 1.75h6l3 3v9.5h-9ZM6 8h4M6 11h4',
  check: 'm3 8.5 3.5 3.5L13 4.5',
  close: 'm4 4 8 8M12 4l-8 8',
  clusters: 'M2.25 2.25h4.5v4.5h-4.5ZM9.25 2.25h4.5v4.5h-4.5ZM2.25 9.25h4.5v4.5h-4.5ZM9.25 9.25h4.5v4.5h-4.5Z',
  copy: 'M5.5 5.5h8v8h-8ZM10.5 3V2.5h-8v8H3',
  dark: 'M13.5 9.5a5.75 5.75 0 1 1-7-7 4.9 4.9 0 0 0 7 7Z',
  download: 'M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11',
  empty: 'M2 9l2-6h8l2 6v4H2ZM2 9h3.5l1 1.5h3l1-1.5H14',
  external: 'M9.5 2.5h4v4M13.5 2.5l-6 6M11.5 9.5v4h-9v-9h4',
  folder: 'M1.75 3h4.5l1.5 2h6.5v8H1.75Z',
  infra: 'M2 2.5h12V7H2ZM2 9h12v4.5H2ZM4.5 4.75v.01M4.5 11.25v.01',
  jobs: 'M2 3.5h7M5 8h9M3.5 12.5h7',
  key: 'M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6ZM7.2 8.8 13.5 2.5M11.5 4.5l2 2',
  launch: 'M4.5 2.5v11l9-5.5Z',
  leave: 'M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3',
  light: 'M8 5.25a2.75 2.75 0 1 0 0 5.5 2.75 2.75 0 0 0 0-5.5ZM8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1',
  lock: 'M3.5 7h9v6.5h-9ZM5.5 7V4.75a2.5 2.5 0 0 1 5 0V7',
  plugin: 'M6 1.5v3M10 1.5v3M4 4.5h8V8a4 4 0 0 1-8 0ZM8 12v2.5',
  plus: 'M8 3v10M3 8h10',
  refresh: 'M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3',
  system: `${ring}M8 2v12M8 5h5M8 8h6M8 11h5`,
  usage: 'M3 13.5V9M8 13.5v-11M13 13.5V6',
  users: 'M6 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5ZM1.5 13.5a4.5 3.8 0 0 1 9 0M11 2.8a2.5 2.5 0 0 1 0 4.4M12.5 10.3a3.8 3.8 0 0 1 2 3.2',
};

export const icon = (name) => svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': true }, svg('path', { d: drawings[name] ?? drawings.plugin }));

export const logo = () => svg('svg', { class: 'logo', viewBox: '0 0 24 24', 'aria-hidden': true },
  svg('rect', { width: 24, height: 24, rx: 6 }), svg('path', { d: 'M6.5 13 12 6.5l5.5 6.5M8.5 17.5 12 13.5l3.5 4' }));
