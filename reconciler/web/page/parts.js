// Words and controls that several sections use.
import { h } from "./dom.js";

export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(3)}%`;
export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

export function duration(seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  for (const [size, unit, part, partUnit] of [[86400, "d", 3600, "h"], [3600, "h", 60, "min"], [60, "min", 1, "s"]]) {
    const rest = Math.floor((whole % size) / part);
    if (whole >= size) return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${partUnit}` : ""}`;
  }
  return `${whole} s`;
}

// age is a duration in its largest unit alone.
export const age = (from, to) => duration(Math.floor(secondsBetween(from, to))).split(" ", 2).join(" ");

// stamp writes a time as the commands do: local, and the largest unit first.
export function stamp(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}

// unbroken is a stamp within a sentence, which a line does not end in.
export const unbroken = (time) => glued(stamp(time));

const glued = (text) => text.replaceAll("-", "-\u2060").replace(" ", "\u00a0");

// zoned is such a stamp in a time zone, by default the browser's, which it names. Sweden writes times as stamp does.
export function zoned(time, zone) {
  const timeZone = zone || Intl.DateTimeFormat().resolvedOptions().timeZone;
  try {
    return `${glued(new Date(time).toLocaleString("sv-SE", { timeZone }))} ${timeZone}`;
  } catch {
    return zoned(time, "UTC"); // The daemon may know a zone that the browser does not.
  }
}

export function startsIn(time, now, zone) {
  const seconds = Math.floor(secondsBetween(now, time));
  return seconds >= 1 ? `starts in ${duration(seconds)}, at ${zoned(time, zone)}` : "is about to start";
}

export const firstNames = (names, most = 5) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");

// Such a block waits for consent that the file asks for, which is no fault.
export const isApproval = ({ reason }) => reason === "ApprovalNeeded" || reason === "CanaryHeld";

export const card = (title, tone, headline, ...lines) =>
  h("div.card.fact", { class: tone, "data-key": title },
    h("h2", null, title), h("p.headline", null, headline), lines.flat().filter(Boolean).map((line) => h("div", null, line)));

export const hostButton = (name) => h("button.link", { "data-do": "host", "data-value": name, title: `Show only ${name}` }, name);

// A button that does not apply is not disabled, which would drop the keyboard's focus.
export const stepButton = (label, action, value, applies) =>
  h("button", { "data-do": applies && action, "data-value": value, "aria-disabled": !applies }, label);

export function pager(action, offset, size, total, noun) {
  return total > size && h("div.pager", null,
    h("span.faint", null, `${number(offset + 1)}–${number(Math.min(offset + size, total))} of ${number(total)} ${noun}`),
    stepButton("Previous", action, offset - size, offset > 0),
    stepButton("Next", action, offset + size, offset + size < total));
}
