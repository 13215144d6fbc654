// The page's one loop: what the operator has chosen (the view) says what to ask the daemon, and
// its answers are drawn. Only one round of questions is under way at a time, and it is always
// for the latest view, so dragging the slider queues nothing up.
import { blocks } from "./blocks.js";
import { ask, askOnce, daemonTime, Refusal, token } from "./daemon.js";
import { byId, h, show } from "./dom.js";
import { feed } from "./feed.js";
import { condition, glance, standing } from "./glance.js";
import { machines, machinesOf, tallies } from "./machines.js";
import { number, percent, stamp } from "./parts.js";
import { neighbour, stretchOptions, timeline } from "./timeline.js";

const pollInterval = 1000;
// The address holds these, so that a link shows someone else the same.
const linked = ["cluster", "at", "host"];
const firstPages = { machineOffset: 0, laneOffset: 0, feedPages: [], blockOffsets: {}, stretch: "" };

const view = { ...firstPages, ...fromAddress(), tag: "", findMachine: "", level: "info", kind: "", findEvent: "", span: 0, copied: "" };
// known is the last whole round of answers, and failure what has gone wrong since.
let known = null;
let failure = null;

function fromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(linked.map((name) => [name, given.get(name) ?? ""]));
}

function toAddress() {
  const shown = { ...view, cluster: view.cluster || (known?.clusters.length > 1 && known.name) };
  const hash = String(new URLSearchParams(linked.filter((name) => shown[name]).map((name) => [name, shown[name]])));
  if (hash !== location.hash.slice(1)) history.replaceState(null, "", hash ? `#${hash}` : location.pathname);
}

async function learn({ cluster, at, host, stretch, laneOffset, level, kind, findEvent, feedPages }) {
  const clusters = await ask("api/v1/clusters");
  // A cluster that is added does not take the place of the one that is shown.
  const name = cluster || (clusters.find((summary) => summary.cluster === known?.name) ?? clusters[0])?.cluster;
  if (!name) return { clusters };
  const api = `api/v1/clusters/${encodeURIComponent(name)}`;
  const page = `page/${encodeURIComponent(name)}`;
  try {
    const last = clusters.find((summary) => summary.cluster === name)?.sequence;
    const outline = await askOnce(`${page}/outline`, { at }, last);
    const moment = at && outline.moment.sequence;
    const report = await (at ? askOnce(api, { at: moment }) : ask(api));
    const version = at ? 0 : report.sequence;
    const [timeline, feed] = await Promise.all([
      // A bar that is still open grows with no event.
      askOnce(`${page}/timeline`, { at: moment, host, stretch, offset: laneOffset }, !at && report.running.length ? Date.now() : version),
      askOnce(`${page}/feed`, { at: moment, host, level, kind, find: findEvent, before: feedPages.at(-1) }, version),
    ]);
    return { clusters, name, at, outline, report, timeline, feed, fleet: machinesOf(report), now: at ? outline.moment.time : daemonTime(), heard: new Date() };
  } catch (error) {
    // The other clusters stay within reach, and one cluster is never shown under another's name.
    known = known?.name === name ? { ...known, clusters } : { clusters, name };
    throw error;
  }
}

let wake = () => {};
let outdated = false;

function refresh() {
  outdated = true;
  wake();
}

async function run() {
  for (;;) {
    outdated = false;
    try {
      known = await learn({ ...view });
      failure = null;
    } catch (error) {
      failure = error;
    }
    draw();
    if (outdated) continue;
    toAddress();
    await new Promise((resolve) => {
      wake = resolve;
      if (!document.hidden && !locked()) setTimeout(resolve, pollInterval);
    });
  }
}

const locked = () => failure instanceof Refusal && failure.status === 401;

// choose changes the view. What needs no new answer is drawn at once.
function choose(changes) {
  Object.assign(view, changes);
  draw();
  refresh();
}

function draw() {
  const shown = !locked() && known?.report;
  drawLogin();
  byId("none").hidden = Boolean(failure || !known || known.name);
  byId("cluster").hidden = byId("time").hidden = !shown;
  document.body.classList.toggle("stale", Boolean(failure) || (Boolean(shown) && known.at !== view.at));
  document.body.classList.toggle("past", Boolean(view.at));
  show(byId("clusters"), !locked() && known?.clusters.map(clusterTab));
  show(byId("notices"), !locked() && notices());
  document.title = shown ? `${known.name}: ${failure ? "no answer" : condition(known.report).word}${known.at ? " (past)" : ""} · reckon` : "reckon";
  if (!shown) return;

  show(byId("name"), `Cluster ${known.name}`);
  drawTime(known.outline);
  show(byId("glance"), glance(known.report, known.now));
  show(byId("blocks"), blocks(known.report, view, known.clusters.length > 1));
  show(byId("tallies"), tallies(known.fleet, view));
  show(byId("machines"), machines(known.fleet, view, known.now));
  show(byId("stretch"), stretchOptions(known.timeline));
  byId("stretch").value = known.timeline.stretches.some((s) => String(s.first) === view.stretch) ? view.stretch : "";
  show(byId("timeline"), timeline(known.timeline, view));
  show(byId("feed"), feed(known.feed, view));
}

function drawLogin() {
  const opening = locked() && byId("login").hidden;
  byId("login").hidden = !locked();
  if (opening) byId("token").focus();
}

function clusterTab(summary) {
  const { cluster } = summary;
  const { tone, word } = standing(summary);
  return h("button.tab", { class: tone, "data-key": cluster, "data-do": "cluster", "data-value": cluster, "aria-current": cluster === known.name, title: word, "aria-label": `${cluster}: ${word}` },
    h("i"), cluster);
}

function notices() {
  const notice = (key, tone, ...content) => h("p.notice", { class: tone, "data-key": key }, content);
  const old = known?.report && ` What is shown is from ${stamp(known.heard)}.`;
  // Without a log that can be read, there is no card to say it.
  const trouble = (failure || known?.at) && known?.clusters.find((summary) => summary.cluster === known.name)?.trouble;
  const moment = known?.at && view.at && known.outline.moment;
  return [
    failure && notice("failure", "bad", h("span", null, failure instanceof Refusal ? `The daemon says: ${failure.message}.` : "The daemon does not answer.", old),
      view.at && h("button", { "data-do": "live" }, "Back to now")),
    trouble && notice("trouble", "bad", `Nothing is done to this cluster: ${trouble}.`),
    !failure && !trouble && known?.report && !known.at && !known.report.live && (known.report.leader
      ? notice("standby", "idle", `This daemon stands by, and shows what the leader tells it: ${known.report.leader}.`)
      : notice("standby", "warn", "This daemon is not acting on the cluster, so this is what it last knew.")),
    moment && notice("past", "warn",
      h("span.brief", null, h("b", null, `As it was at ${stamp(moment.time)}`), `, after event ${number(moment.sequence)} of ${number(known.outline.last)} · ${moment.subject}: ${moment.text}`)),
    view.host && notice("host", "busy", h("span", null, "Only ", h("b", null, view.host), " is shown."), h("button", { "data-do": "host", "data-value": "" }, "Show all hosts")),
  ];
}

function drawTime({ last, began, moment, warnings, revisions }) {
  const slider = byId("slider");
  const mark = (kind) => (sequence) => h("i", { class: kind, style: `left: ${percent((sequence - 1) / Math.max(1, last - 1))}` });
  show(byId("marks"), warnings.map(mark("warning")), revisions.map(mark("revision")));
  slider.max = last;
  slider.value = !view.at ? last : /^\d+$/.test(view.at) ? view.at : moment.sequence;
  slider.title = `The log since ${stamp(began)}. Tall marks are revisions, and short ones warnings.`;
  slider.setAttribute("aria-valuetext", view.at ? `${stamp(moment.time)}, event ${moment.sequence} of ${last}` : "now");
  if (document.activeElement !== byId("clock")) byId("clock").value = stamp(known.now).replace(" ", "T");
  byId("live").setAttribute("aria-pressed", String(!view.at));
}

// goTo shows the moment after an event. The last one stands for now.
function goTo(sequence) {
  choose({ at: sequence >= known.outline.last ? "" : String(Math.max(1, sequence)), feedPages: [] });
}

async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
    choose({ copied: text });
    setTimeout(() => view.copied === text && choose({ copied: "" }), 2000);
  } catch {
    // The browser refuses, so all that is left to do is to press Ctrl-C.
    getSelection().selectAllChildren(button.previousElementSibling);
  }
}

// A control names one of these in data-do, and its argument in data-value.
const actions = {
  cluster: (cluster) => {
    byId("find-machine").value = "";
    choose({ ...firstPages, cluster, at: "", host: "", tag: "", findMachine: "" });
  },
  host: (host) => choose({ ...firstPages, stretch: view.stretch, host: host === view.host ? "" : host }),
  tag: (tag) => choose({ tag: tag === view.tag ? "" : tag, machineOffset: 0 }),
  live: () => choose({ at: "", feedPages: [] }),
  at: (sequence) => choose({ at: sequence, feedPages: [] }),
  span: (sequence) => choose({ at: sequence, feedPages: [], span: Number(sequence) }),
  machinePage: (offset) => choose({ machineOffset: Number(offset) }),
  lanePage: (offset) => choose({ laneOffset: Number(offset) }),
  blockPage: (offset, button) => choose({ blockOffsets: { ...view.blockOffsets, [button.closest(".block").dataset.reason]: Number(offset) } }),
  older: (before) => choose({ feedPages: [...view.feedPages, before] }),
  newer: () => choose({ feedPages: view.feedPages.slice(0, -1) }),
  copy,
};

const inputs = {
  slider: (value) => goTo(Number(value)),
  clock: (value) => value && new Date(value).getFullYear() >= 2000 && choose({ at: new Date(value).toISOString(), feedPages: [] }),
  stretch: (stretch) => choose({ stretch, laneOffset: 0 }),
  level: (level) => choose({ level, feedPages: [] }),
  kind: (kind) => choose({ kind, feedPages: [] }),
  "find-machine": (findMachine) => choose({ findMachine, machineOffset: 0 }),
  "find-event": (findEvent) => choose({ findEvent, feedPages: [] }),
};

const keys = {
  "/": () => byId("find-machine").focus(),
  e: () => byId("find-event").focus(),
  t: () => byId("slider").focus(),
  "[": () => goTo(byId("slider").valueAsNumber - 1),
  "]": () => goTo(byId("slider").valueAsNumber + 1),
  l: actions.live,
  Escape: () => actions.host(""),
};

addEventListener("click", ({ target }) => {
  const control = target.closest("[data-do]");
  if (control) actions[control.dataset.do](control.dataset.value, control);
});

addEventListener("input", ({ target }) => inputs[target.id]?.(target.value));

addEventListener("keydown", (event) => {
  const { target, key } = event;
  // AltGr, which some layouts need for brackets, comes as Ctrl and Alt.
  if (event.metaKey || event.ctrlKey !== event.altKey || !known?.report || locked()) return;
  if (target.matches("select, input:not([type=range])")) {
    if (key === "Escape" && !(target.type === "search" && target.value)) target.blur();
  } else if (target.matches(".span") && key.startsWith("Arrow")) {
    event.preventDefault();
    neighbour(target, key)?.focus();
  } else if (Object.hasOwn(keys, key)) {
    event.preventDefault();
    keys[key]();
  }
});

for (const type of ["mouseover", "focusin"]) {
  byId("timeline").addEventListener(type, ({ target }) => {
    const bar = target.closest(".span");
    if (!bar) return;
    show(byId("span"), bar.getAttribute("aria-label"));
    if (type !== "focusin") return;
    view.span = Number(bar.dataset.value);
    draw();
  });
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").value = "";
  const wrong = await ask("api/v1/clusters").then(() => false, (error) => error.status === 401 || !/^[!-~]+$/.test(token.get()));
  if (wrong) token.forget();
  show(byId("refused"), wrong && "That is not the token.");
  refresh();
});

addEventListener("hashchange", () => choose({ ...firstPages, ...fromAddress() }));
addEventListener("visibilitychange", refresh);

run();
