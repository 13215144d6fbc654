// The cards at the top: is it converged, and what can it lose?
import { h } from "./dom.js";
import { age, card, duration, isApproval, number, plural, secondsBetween, stamp, unbroken } from "./parts.js";
import { upkeepCards } from "./upkeep.js";

// The phases in which reckon no longer keeps a cluster.
const endings = {
  destroying: { tone: "warn", word: "Being destroyed" },
  destroyed: { tone: "idle", word: "Destroyed" },
  releasing: { tone: "warn", word: "Being released" },
  released: { tone: "idle", word: "Released" },
};

// condition takes a report or a summary, with how many of its hosts are unconfirmed and how many of its blocks are faults.
export function condition(report, unconfirmed = 0, faults = report.blocked.filter((block) => !isApproval(block)).length) {
  if (report.trouble) return { tone: "bad", word: "Not acting" };
  if (endings[report.phase]) return endings[report.phase];
  if (!report.revision) return { tone: "idle", word: "No revision" };
  if (report.converged && unconfirmed) return { tone: "idle", word: "Checking hosts" };
  if (report.converged) return { tone: report.paused ? "warn" : "good", word: report.paused ? "Converged, paused" : "Converged" };
  if (report.paused) return { tone: "warn", word: "Paused" };
  if (report.scheduled && !faults) return { tone: "busy", word: "Scheduled" };
  if (!report.stuck) return { tone: "busy", word: "Converging" };
  return faults || !(report.blocks ?? report.blocked.length) ? { tone: "bad", word: "Blocked" } : { tone: "busy", word: "Awaits approval" };
}

// standing is the worst that a cluster's summary says, since its tab has one dot for all of it.
export function standing(summary) {
  const { etcd, blocks, approvals, phase, trouble } = summary;
  const own = condition(summary, summary.unconfirmed, blocks - approvals);
  if (trouble || endings[phase]) return own;
  if (!summary.current) return { tone: "idle", word: "Stale" };
  if (etcd.clusterId && !etcd.hasQuorum) return { tone: "bad", word: "No quorum in sight" };
  if (own.tone === "bad" || !blocks || (summary.stuck && blocks === approvals)) return own;
  return { tone: "warn", word: `${own.word}, ${plural(blocks, "block")}` };
}

export function glance(report, fleet, now) {
  // What rests on facts that may be old has no colour.
  const doubt = (kind, element) => {
    if (fleet.all.some((m) => m.kind === kind && m.unconfirmed)) element?.classList.add("unconfirmed");
    return element;
  };
  return [clusterCard(report, fleet), endings[report.phase]?.tone !== "idle" && [
    doubt(report.etcd.external ? "node" : "member", etcdCard(report)), doubt("node", kubernetesCard(report)),
    backupCard(report, now), restoreCard(report, now), upkeepCards(report, now),
  ]];
}

function clusterCard(report, { unconfirmed }) {
  const { tone, word } = condition(report, unconfirmed);
  const own = (item) => !item.address;
  const counts = [
    report.revision && `Revision ${report.revision}`,
    report.running.length && `${plural(report.running.length, "action")} running`,
    report.blocked.length && plural(report.blocked.length, "block"),
  ];
  return card(`Cluster ${report.cluster}`, tone, word, counts.filter(Boolean).join(" · "), report.trouble,
    unconfirmed > 0 && `The facts of ${plural(unconfirmed, "host")} may be out of date`,
    report.operations.map((operation) => `${operation.name}: ${operation.stage}${operation.held ? " · waits for an operator" : ""}`),
    report.running.filter(own).map((running) => `${running.action}: ${running.why}`),
    report.waiting.filter(own).slice(0, 1).map((wait) => `Waits for ${wait.for}`));
}

function etcdCard({ etcd, members }) {
  if (etcd.external) {
    const silent = etcd.silent ?? [];
    const tone = !etcd.hasQuorum ? "bad" : silent.length ? "warn" : "good";
    return card("External etcd", tone, `${etcd.external.length - silent.length} of ${etcd.external.length} answer`, silent.map((endpoint) => `${endpoint} is silent`));
  }
  if (!etcd.clusterId) return card("etcd", "idle", "Not formed yet", plural(members.length, "member") + " to come");
  const voters = members.filter((member) => member.voter);
  const up = voters.filter((member) => member.serving && member.reachable && member.maintenance !== "drained");
  const leader = voters.find((member) => member.leader);
  const pips = h("span.pips", { "aria-hidden": true }, voters.map((member) =>
    h("i", { class: up.includes(member) ? "good" : member.maintenance === "drained" || member.rebooting ? "warn" : "bad down", title: member.name })));
  const count = h("span", null, pips, `${up.length} of ${plural(etcd.voters, "voter")} up`, leader && ` · ${leader.name} leads`);
  if (!etcd.hasQuorum) return card("etcd", "bad", "No quorum in sight", count);
  // A voter that is lost during an action still counts in the report.
  const tolerance = Math.min(etcd.failureTolerance, up.length - Math.floor(etcd.voters / 2) - 1);
  return tolerance > 0
    ? card("etcd", "good", `Can take ${plural(tolerance, "failure")}`, count)
    : card("etcd", "warn", "Can take no failure", count);
}

function kubernetesCard({ kubernetes, nodes, addons = [] }) {
  if (!kubernetes) return null;
  const wanted = nodes.filter((node) => node.wanted);
  const healthy = wanted.filter((node) => node.state === "healthy" && node.reachable).length;
  const late = addons.filter((addon) => addon.state !== "ready");
  const ignored = kubernetes.ignoredNetworkPolicies;
  const ailing = wanted.some((node) => node.state === "degraded");
  const { virtualAddress, virtualAddressHolders: holders = [] } = kubernetes;
  const whole = healthy === wanted.length && kubernetes.dnsReady && !late.length;
  const tone = ailing && !kubernetes.apiServers ? "bad" : ailing || holders.length > 1 ? "warn" : whole && (!virtualAddress || holders.length) ? "good" : "busy";
  return card(`Kubernetes ${kubernetes.version}`, tone, `${number(healthy)} of ${number(wanted.length)} healthy`,
    `${plural(kubernetes.apiServers, "API server")} ready · DNS ${kubernetes.dnsReady ? "ready" : "not ready"}`,
    virtualAddress && `Virtual address ${virtualAddress} is on ${holders.join(" and ") || "no host within reach"}`,
    ignored && `NetworkPolicy is not enforced, so these do nothing: ${ignored.names.join(", ")}${ignored.more ? " and more" : ""}`,
    late.map((addon) => `Addon ${addon.name} is ${addon.state}${addon.message ? `: ${addon.message}` : ""}`));
}

const unitSeconds = { h: 3600, m: 60, s: 1, ms: 0.001 };
const goSeconds = (text) => [...text.matchAll(/([\d.]+)(ms|[hms])/g)].reduce((sum, [, count, unit]) => sum + count * unitSeconds[unit], 0);

function backupCard({ backups, etcd }, now) {
  if (!backups) return !etcd.external && card("Last backup", "idle", "Backups are off");
  const { last } = backups;
  const period = goSeconds(backups.every);
  const every = duration(period);
  if (!last) return card("Last backup", "idle", "None yet", `Due every ${every}`);
  const stale = secondsBetween(last.taken, now) > 2 * period;
  return card("Last backup", stale ? "bad" : last.local || !backups.opened ? "warn" : "good", h("span", { title: stamp(last.taken) }, `${age(last.taken, now)} ago`),
    `${stale ? "Overdue: due" : "Due"} every ${every} · ${last.local ? "only on the daemon's disk" : last.to}${backups.opened ? "" : " · not yet opened without the key file"}`);
}

// The daemon stores what it has recorded every 10 s.
const lateSeconds = 30;
const mostSpans = 4;

function restoreCard({ backups }, now) {
  if (!backups?.continuous || !(backups.recording || backups.notRecording)) return null;
  const spans = backups.recording?.spans.toReversed() ?? [];
  const late = !spans.length || secondsBetween(spans[0].until, now) > lateSeconds;
  const lines = spans.slice(0, mostSpans).flatMap((span, i) => [
    i > 0 && `Gap of ${duration(Math.max(0, secondsBetween(span.until, spans[i - 1].from)))}${span.lastRevision === spans[i - 1].firstRevision ? ", only by revision" : ""}`,
    `${unbroken(span.from)} to ${stamp(span.from).slice(0, 10) === stamp(span.until).slice(0, 10) ? stamp(span.until).slice(11) : unbroken(span.until)}`,
  ]);
  return card("Can be restored", backups.notRecording ? "bad" : late || backups.recording.unproven ? "warn" : "good",
    spans.length ? `Up to ${age(spans[0].until, now)} ago` : "Only to a backup",
    backups.notRecording && `Writes are not being recorded: ${backups.notRecording}`,
    backups.recording?.unproven && `Not checked against the last backup: ${backups.recording.unproven}`,
    lines, spans.length > mostSpans && `and ${plural(spans.length - mostSpans, "earlier span")}, which reckon backup list shows`);
}
