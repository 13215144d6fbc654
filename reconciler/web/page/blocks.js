// What waits for a person, and the fix to copy.
import { h } from "./dom.js";
import { hostButton, isApproval, number, pager } from "./parts.js";

// Only commands of a known form are offered alone, since a fix may quote what a host said.
const command = new RegExp("(" + [
  "reckon approve \\d+ --only [\\w,-]*\\w",
  "reckon (?:(?:trust|uncordon|approve|diff|rotate-ca|drain --force|events --type) [\\w.-]*\\w|restore(?: survivor| latest)?|retry|resume)",
  "etcdctl (?:member remove \\w+|alarm disarm)",
  "journalctl -u \\w+",
  "kubectl -n kube-system describe pods -l k8s-app=kube-dns",
  "systemctl start etcd-backup",
].map((form) => `\\b${form}\\b`).join("|") + ")");
// A fix that begins so is all shell, of reckon's own making.
const onHost = "on the host: ";

const copyButton = (text, copied) =>
  h("button.copy", { "data-do": "copy", "data-value": text, "aria-label": `Copy: ${text}` }, copied === text ? "Copied" : "Copy");

// Among several clusters, reckon's own commands need the flag that picks one.
function fix(text, flag, copied) {
  const offer = (line) => h("span.command", null, h("code", null, line), copyButton(line, copied));
  if (text.startsWith(onHost)) return [onHost, offer(text.slice(onHost.length))];
  return text.split(command).map((part, i) => (i % 2 ? offer(part.startsWith("reckon ") ? part + flag : part) : part));
}

const pageSize = 3;

function changeLine({ path, kind, from, to }) {
  const values = [from, to].filter((value) => value !== undefined).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  return `${{ added: "+", removed: "-", changed: "~" }[kind]} ${path}${values.length ? `: ${values.join(" → ")}` : ""}`;
}

function heldChanges({ revision, first, more, refusal }, flag, copied) {
  return [
    refusal ? h("p.faint", null, `Its changes cannot be listed: ${refusal}.`) :
      h("pre.changes", null, [...first.map(changeLine), more > 0 && `and ${number(more)} more`].filter(Boolean).join("\n") || "No key of the file differs."),
    h("p.fix", null, h("span.faint", null, "To see all that it changes "), fix(`reckon diff ${revision}`, flag, copied)),
  ];
}

export const unusedFiles = (files) => files && h("div.card.block", null,
  h("h2", null, files.length > 1 ? "Files that are not in use" : "A file that is not in use"),
  h("ul", null, files.map(({ path, problem }) => h("li", null, h("p.message", null, h("strong", null, path)), h("p.message", null, problem)))));

export function blocks(report, view, amongSeveral, changes) {
  const flag = amongSeveral ? ` --cluster ${report.cluster}` : "";
  const shown = report.blocked.filter((block) => !view.host || !block.address || block.name === view.host);
  const cards = [...Map.groupBy(shown, (block) => block.reason)].map(([reason, group]) => {
    const offset = view.blockOffsets[reason] < group.length ? view.blockOffsets[reason] : 0;
    return h("div.card.block", { class: isApproval({ reason }) && "approval", "data-key": reason, "data-reason": reason },
      h("h2", null, reason, group.length > 1 && h("span.faint", null, ` × ${number(group.length)}`)),
      h("ul", null, group.slice(offset, offset + pageSize).map((block) =>
        h("li", null,
          h("p.message", null, block.address && [hostButton(block.name), " "], block.message),
          reason === "ApprovalNeeded" && changes && changes.revision === report.held?.number && heldChanges(changes, flag, view.copied),
          block.fix && h("p.fix", null, h("span.faint", null, "Fix "), fix(block.fix, flag, view.copied))))),
      pager("blockPage", offset, pageSize, group.length, "blocks"));
  });
  if (!report.offers) return cards;
  return [...cards, h("div.card.block.offers", { "data-key": "offers" },
    h("h2", null, "New defaults that this cluster runs without"),
    h("ul", null, report.offers.map((offer) => h("li", null, h("p.message", null, h("strong", null, offer.name), " ", offer.message)))),
    h("p.fix", null, h("span.faint", null, "To approve "), fix(`reckon approve ${report.revision} --only defaults`, flag, view.copied)))];
}
