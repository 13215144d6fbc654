// Each member and node, on its track from absent to healthy.
import { h } from "./dom.js";
import { age, hostButton, number, pager, stamp, startsIn } from "./parts.js";

const stations = ["absent", "certs", "installed", "member", "healthy"];
const tones = { absent: "idle", certs: "busy", installed: "busy", member: "busy", healthy: "good", degraded: "bad", leaving: "warn" };
const conditions = { blocked: "bad", unreachable: "bad", maintenance: "warn", unconfirmed: "idle", scheduled: "busy", canary: "idle" };
const pageSize = 20;
const names = new Intl.Collator("en", { numeric: true });

// machinesOf lists those that need attention first. The others keep their places while they advance.
export function machinesOf(report, unconfirmedNames = []) {
  const [doubted, canaries] = [new Set(unconfirmedNames), new Set(report.canaries)];
  const hostOf = (item) => `${item.name} ${item.address}`;
  const [blocked, running, waiting] = [report.blocked, report.running, report.waiting].map((list) => Map.groupBy(list, hostOf));
  const machine = (m, kind, role) => {
    const host = hostOf(m);
    const blocks = blocked.get(host) ?? [];
    const inMaintenance = Boolean(m.maintenance || m.rebooting);
    // A host that has yet to be observed is not reachable either, which is no news.
    const unreachable = !m.reachable && (m.state !== "absent" || blocks.length > 0);
    const unconfirmed = doubted.has(m.name);
    const wait = waiting.get(host)?.find((wait) => wait.until) ?? waiting.get(host)?.[0];
    const facts = { blocked: blocks.length > 0, unreachable, maintenance: inMaintenance, unconfirmed, scheduled: wait?.until, canary: canaries.has(m.name) };
    const tags = [m.state, ...Object.keys(facts).filter((tag) => facts[tag])];
    // Nothing is green that has not been seen to be so.
    const tone = unconfirmed || (unreachable && m.state === "healthy") ? "idle" : tones[m.state];
    const holds = kind === "node" && report.kubernetes?.virtualAddressHolders?.includes(m.name);
    const unhealthy = blocks.length > 0 || (!inMaintenance && (unreachable || m.state === "degraded"));
    return { ...m, key: `${kind} ${host}`, kind, role, blocks, tags, tone, unhealthy, unconfirmed, inMaintenance, holds, running: running.get(host)?.[0], wait };
  };
  const all = [
    ...report.members.map((m) => machine(m, "member", `etcd${m.leader ? " leader" : m.voter ? " voter" : m.id ? " learner" : ""}`)),
    ...report.nodes.map((m) => machine(m, "node", m.roles.join(", ") || "node")),
  ].sort((a, b) => names.compare(a.kind, b.kind) || names.compare(a.name, b.name));
  const urgency = (m) => (m.unhealthy ? 0 : m.inMaintenance ? 1 : m.state !== "healthy" || m.unconfirmed ? 2 : 3);
  return { all, unconfirmed: doubted.size, listed: all.length > pageSize ? all.toSorted((a, b) => urgency(a) - urgency(b)) : all };
}

export function tallies({ all }, view) {
  return Object.entries({ ...tones, ...conditions }).map(([tag, tone]) => {
    const count = all.filter((m) => m.tags.includes(tag)).length;
    return (count > 0 || view.tag === tag) && h("button.tally", { class: tone, "data-key": tag, "data-do": "tag", "data-value": tag, "aria-pressed": String(view.tag === tag) },
      h("i"), h("b", null, number(count)), ` ${tag}`);
  });
}

export function machines({ all, listed }, view, now) {
  const words = view.findMachine.toLowerCase().split(/\s+/);
  const passes = (m) => (!view.host || m.name === view.host) && (!view.tag || m.tags.includes(view.tag)) &&
    words.every((word) => `${m.name} ${m.address} ${m.role} ${m.version ?? ""} ${m.tags.join(" ")}`.includes(word));
  const found = listed.filter(passes);
  const offset = view.machineOffset < found.length ? view.machineOffset : 0;
  return [
    all.length > pageSize && fleet(all, new Set(found)),
    found.length === 0 ? h("p.empty", null, all.length ? "No machine matches." : "There are no machines.") :
      h("div.scroll", { "data-key": "table" }, h("table", null,
        h("thead", null, h("tr", null,
          ["Name", "Address", "Role", "Version"].map((title) => h("th", null, title)),
          h("th.stations", { "aria-label": "Track" }, h("div", null, stations.map((station) => h("span", null, station)))),
          h("th", null, "State"), h("th", null, "Observed"), h("th", null, "Now"))),
        h("tbody", null, found.slice(offset, offset + pageSize).map((m) => row(m, now))))),
    pager("machinePage", offset, pageSize, found.length, "machines, those that need attention first"),
  ];
}

// fleet shows all at once. The table has the same for the keyboard and for screen readers.
function fleet(all, found) {
  return h("div.fleet", { "data-key": "fleet", "aria-hidden": true, class: all.length > 2500 && "vast" }, all.map((m) =>
    h("i", {
      class: `${m.unhealthy ? "bad down" : m.inMaintenance ? "warn" : m.tone}${found.has(m) ? "" : " out"}`,
      title: `${m.name} (${m.role}): ${m.tags.join(", ")}`, "data-do": "host", "data-value": m.name,
    })));
}

function row(m, now) {
  const reached = stations.includes(m.state) ? stations.indexOf(m.state) : stations.length - 1;
  const since = new Date(m.since).getFullYear() > 1;
  return h("tr", { "data-key": m.key, class: m.tone },
    h("th", { scope: "row" }, hostButton(m.name)),
    h("td.mono.faint", null, m.address),
    h("td", { title: m.id && `Member ${m.id}` }, m.role),
    h("td.faint", null, m.version ?? ""),
    h("td.stations", null, h("div.track", { class: m.state, role: "img", "aria-label": m.state }, stations.map((_, i) =>
      h("span", { class: i < reached ? "passed" : i === reached && "here" }, h("i"))))),
    h("td.standing", null, h("span.state", null, m.state), since && h("span.faint", { title: `Since ${stamp(m.since)}` }, ` ${age(m.since, now)}`)),
    h("td.faint.observed", { title: m.observed && stamp(m.observed) }, m.observed ? `${age(m.observed, now)} ago` : m.unconfirmed && "not yet"),
    h("td.remarks", null, remarks(m, now)));
}

function remarks(m, now) {
  const badge = (tone, text) => h("span.badge", { class: tone }, text);
  const { running, wait } = m;
  return [
    m.blocks.map((block) => badge("bad", block.reason)),
    m.blocks.length === 0 && m.tags.includes("unreachable") && badge(m.inMaintenance ? "idle" : "bad", "unreachable"),
    m.unconfirmed && badge("idle", "unconfirmed"),
    m.tags.includes("canary") && badge("idle", "canary"),
    m.holds && badge("idle", "virtual address"),
    m.maintenance && badge("warn", m.maintenance),
    m.rebooting && badge("warn", "to reboot"),
    m.cleanupOwed && badge("warn", "clean-up owed"),
    running && [
      badge("busy", `${running.action} ${age(running.since, now)}`),
      running.total > 0 && h("progress", { value: running.done ?? 0, max: running.total }),
      h("span.faint", null, running.why),
    ],
    !running && wait && [wait.until && badge("busy", "scheduled"), h("span.faint", { title: wait.until && `It ${startsIn(wait.until, now)}` }, `waits for ${wait.for}`)],
  ];
}
