// The actions of one stretch of work: a lane for each host, and the sum for each action.
import { h } from "./dom.js";
import { duration, hostButton, number, pager, percent, plural, secondsBetween, stamp } from "./parts.js";

// An action keeps its colour from stretch to stretch. One that is not listed is grey.
const families = {
  keys: ["create-ca", "create-keys", "certs", "certify-node", "appoint-ca", "hand-over-ca", "retire-ca", "confirm-ca"],
  deliver: ["fetch", "install", "install-node", "pull"],
  start: ["found", "add-learner", "join", "promote", "start", "join-node", "start-node", "restore"],
  disrupt: ["restart", "restart-node", "reboot", "drain", "evict", "defragment", "halt", "remove", "delete-node", "demote"],
  own: ["task", "skip-task", "apply-addon", "prune-addon"],
};
const familyOf = (action) => Object.keys(families).find((family) => families[family].includes(action)) ?? "other";

const length = (stretch) => secondsBetween(stretch.from, stretch.to);
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const stretchOptions = ({ stretches }) => [
  h("option", { value: "" }, "The latest work"),
  stretches.map((s) => h("option", { value: s.first, "data-key": s.first }, `${stamp(s.from)} · ${clipped(s.cause, 60)}`)),
];

export function timeline({ shown, lanes, allLanes, offset, pageSize, totals }, view) {
  if (!shown) return h("p.empty", null, view.host ? `Nothing has been done to ${view.host}.` : "Nothing has been done yet.");
  const whole = Math.max(length(shown), 0.001);
  const spans = lanes.flatMap((lane) => lane.spans);
  // The bars are one stop for the Tab key, and the arrow keys move among them.
  const stop = (spans.find((span) => span.sequence === view.span) ?? spans[0]).sequence;
  const actions = totals.reduce((sum, total) => sum + total.count, 0);
  return [
    h("p.caption", null, h("b", null, shown.cause), h("span.faint", null, ` · ${stamp(shown.from)} · ${plural(actions, "action")} in ${duration(whole)}`)),
    h("div.split", null,
      h("div", null,
        h("div.lanes", null, axis(whole), lanes.map((l) => lane(l, whole, stop))),
        pager("lanePage", offset, pageSize, allLanes, "lanes, the busiest first")),
      sums(totals)),
  ];
}

function axis(whole) {
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
  const step = steps.find((seconds) => whole / seconds <= 7) ?? Math.ceil(whole / 7 / 3600) * 3600;
  return h("div.axis", { "aria-hidden": true }, Array.from({ length: Math.floor((0.95 * whole) / step) + 1 }, (_, i) =>
    h("span", { style: `left: ${percent((i * step) / whole)}` }, duration(i * step))));
}

function lane({ name, seconds, spans }, whole, stop) {
  // The cluster's own actions can overlap. Each takes the first row that is free.
  const ends = [];
  const bars = spans.map((span) => {
    let row = ends.findIndex((end) => end <= span.offset + 1e-6);
    if (row < 0) row = ends.length;
    ends[row] = span.offset + span.seconds;
    const words = `${name} · ${span.text} · ${duration(span.seconds)}${span.open ? " so far" : ""}${span.failure ? ` · ${span.failure}` : ""}`;
    return h("button.span", {
      class: [familyOf(span.action), span.failure && "failed", span.open && "open"].filter(Boolean).join(" "),
      style: `left: ${percent(span.offset / whole)}; width: ${percent(span.seconds / whole)}; --row: ${row}`,
      "data-key": span.sequence, "data-do": "span", "data-value": span.sequence, "aria-label": words, tabindex: span.sequence === stop ? 0 : -1,
    }, h("span", null, span.action));
  });
  return h("div.lane", { "data-key": name }, hostButton(name), h("div.bars", { style: `--rows: ${ends.length}` }, bars), h("span.faint", null, duration(seconds)));
}

function sums(totals) {
  return h("table.sums", { "aria-label": "Time by action, summed over all hosts" },
    h("thead", null, h("tr", null, h("th", { colspan: 2 }, "Action"), h("th", { colspan: 2 }, "Summed over hosts"))),
    h("tbody", null, totals.map(({ action, count, failed, seconds }) =>
      h("tr", null,
        h("th", { scope: "row" }, action),
        h("td.faint", null, `× ${number(count)}`, failed > 0 && h("span.bad", null, `, ${number(failed)} failed`)),
        h("td.share", null, h("i", { class: familyOf(action), style: `width: ${percent(seconds / (totals[0].seconds || 1))}` })),
        h("td", null, duration(seconds))))));
}

// neighbour returns the bar that an arrow key leads to, if there is one.
export function neighbour(bar, key) {
  const nearest = (other) => other && [...other.querySelectorAll(".span")]
    .sort((a, b) => Math.abs(a.offsetLeft - bar.offsetLeft) - Math.abs(b.offsetLeft - bar.offsetLeft))[0];
  switch (key) {
    case "ArrowLeft": return bar.previousElementSibling;
    case "ArrowRight": return bar.nextElementSibling;
    case "ArrowUp": return nearest(bar.closest(".lane").previousElementSibling);
    case "ArrowDown": return nearest(bar.closest(".lane").nextElementSibling);
    default: return null;
  }
}
