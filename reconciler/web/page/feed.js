// The log in words, the newest first.
import { h } from "./dom.js";
import { hostButton, stamp, stepButton } from "./parts.js";

export function feed({ lines, more, refusal }, view) {
  if (refusal) return h("p.empty.bad", { role: "alert" }, `The daemon cannot search for that: ${refusal}.`);
  const paged = view.feedPages.length > 0;
  return [
    lines.length === 0 ? h("p.empty", null, "No event matches.") :
      h("div.scroll", null, h("table.events", { "aria-label": "Events" }, h("tbody", null, lines.map(row)))),
    (more || paged) && h("div.pager", { "data-key": "pager" },
      stepButton("Newer", "newer", "", paged),
      stepButton("Older", "older", lines.at(-1)?.sequence, more)),
  ];
}

function row(line) {
  return h("tr", { "data-key": line.sequence, class: `level-${line.level}` },
    h("td", null, h("button.link.mono", { "data-do": "at", "data-value": line.sequence, title: "Show the cluster as it was then" }, line.sequence)),
    h("td.mono.faint", null, stamp(line.time)),
    h("td.type", null, line.type),
    h("td", null, hostButton(line.subject)),
    h("td.message", null, line.text, line.output && h("details", null, h("summary", null, "What the host printed"), h("pre", null, line.output))));
}
