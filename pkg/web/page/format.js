const whole = new Intl.NumberFormat("en");
const tenths = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

export const number = (n) => whole.format(n ?? 0);
export const decimal = (n) => tenths.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, all) => `${all ? Math.round((100 * part) / all) : 0}%`;
export const memory = (mib) => (mib < 1024 ? `${Math.round(mib)} MB` : `${+(mib / 1024).toFixed(1)} GB`);
export const sum = (list) => list.reduce((a, b) => a + b, 0);
export const timeOfDay = (time) => clock.format(new Date(time));
export const moment = (time) => calendar.format(new Date(time));

// LSF's spelling of a model, such as NVIDIAH10080GBHBM3, has lost its blanks.
export const model = (name) => name.replace(/^NVIDIA/, "").replace(/(?<=^[A-Z]\d00)(?=\d+GB)|(?<=\dGB)(?=[A-Z])|_/g, " ");

export function duration(millis) {
  const s = Math.max(Math.round(millis / 1000), 0);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

export const between = (from, to) => duration(new Date(to) - new Date(from));

// The first few are the furthest apart. Red is left for trouble.
const hues = [255, 170, 345, 65, 300, 210, 130, 35, 95];
const given = new Map();

// hue gives a user a colour for as long as the page is open.
export function hue(user) {
  if (!given.has(user)) given.set(user, hues[given.size % hues.length]);
  return given.get(user);
}
