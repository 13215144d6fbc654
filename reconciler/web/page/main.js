// What the operator has chosen (the view) says what to ask the daemon, and its answers are drawn.
// The present and the log are asked for apart, so that a slow or refused question about the log hides no news.
import { blocks, unusedFiles } from "./blocks.js";
import { ask, askOnce, forgetAnswers, Refusal, token } from "./daemon.js";
import { byId, h, show } from "./dom.js";
import { feed } from "./feed.js";
import { condition, glance, standing } from "./glance.js";
import { machines, machinesOf, tallies } from "./machines.js";
import { notices } from "./notices.js";
import { percent, stamp } from "./parts.js";
import { Poll } from "./poll.js";
import { neighbour, stretchOptions, timeline } from "./timeline.js";

const pollInterval = 1000;
// An answer is stale so long after it was asked for.
const shelfLife = 4000;
// The address holds these, so that a link shows someone else the same.
const linked = ["cluster", "at", "host"];
const firstPages = { machineOffset: 0, laneOffset: 0, feedPages: [], blockOffsets: {}, stretch: "" };

const view = { ...firstPages, ...fromAddress(), tag: "", findMachine: "", level: "info", kind: "", findEvent: "", span: 0, copied: "" };
const present = new Poll();
const log = new Poll();

function fromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(linked.map((name) => [name, given.get(name) ?? ""]));
}

function toAddress() {
  const hash = String(new URLSearchParams(linked.filter((name) => view[name]).map((name) => [name, view[name]])));
  if (hash !== location.hash.slice(1)) history.replaceState(null, "", hash ? `#${hash}` : location.pathname);
}

// learnPresent leaves the report out in a hidden tab, which needs only its title.
async function learnPresent() {
  const asked = Date.now();
  const { time, clusters, files, report, unconfirmed = [] } = await ask("page/present", { cluster: !document.hidden && view.cluster });
  // A moment or a host may mean something in every cluster, so a link that has one is not left to a guess.
  if (!view.cluster && (clusters.length === 1 || (clusters.length > 1 && !view.at && !view.host))) {
    view.cluster = clusters[0].cluster;
    present.refresh();
  }
  const cluster = report ? { report, asked, time, fleet: machinesOf(report, unconfirmed) } : present.answer?.cluster;
  return { asked, skew: new Date(time) - Date.now(), clusters, files, cluster };
}

async function learnLog() {
  const { cluster, at, host, stretch, laneOffset, level, kind, findEvent, feedPages } = view;
  const now = present.answer?.cluster?.report;
  if (now?.cluster !== cluster || !now.sequence) return log.answer;
  const page = `page/${encodeURIComponent(cluster)}`;
  const outline = await askOnce(`${page}/outline`, { at }, now.sequence);
  const moment = at && outline.through;
  const report = at ? await askOnce(`api/v1/clusters/${encodeURIComponent(cluster)}`, { at: moment }) : now;
  const version = at ? 0 : now.sequence;
  // Such a refusal concerns one section, which shows it.
  const refusal = (error) => (error instanceof Refusal && error.status !== 401 ? { refusal: error.message } : Promise.reject(error));
  const [timeline, feed, changes] = await Promise.all([
    // A bar that is still open grows with no event.
    askOnce(`${page}/timeline`, { at: moment, host, stretch, offset: laneOffset }, !at && now.running.length ? Date.now() : version),
    askOnce(`${page}/feed`, { at: moment, host, level, kind, find: findEvent, before: feedPages.at(-1) }, version).catch(refusal),
    report.held && askOnce(`${page}/changes`, { revision: report.held.number }).catch(refusal),
  ]);
  return { cluster, at, outline, timeline, feed, changes: changes && { ...changes, revision: report.held.number }, past: at && { report, fleet: machinesOf(report) } };
}

const locked = () => present.failure instanceof Refusal && present.failure.status === 401;

// choose changes the view. What needs no new answer is drawn at once.
function choose(changes) {
  Object.assign(view, changes);
  draw();
  if ("cluster" in changes) present.refresh();
  log.refresh();
}

// sceneOf picks from the answers what there is to show. One cluster is never shown under another's name.
function sceneOf() {
  const { clusters = [], asked, skew, cluster, files } = present.answer ?? {};
  const tab = clusters.find((summary) => summary.cluster === view.cluster);
  const history = tab && log.answer?.cluster === view.cluster ? log.answer : {};
  const latest = tab && cluster?.report.cluster === view.cluster && cluster.report.sequence > 0 ? cluster : {};
  const moment = history.past && history.outline.moment;
  const isOld = (time) => Date.now() - time >= shelfLife;
  const silent = Boolean(present.failure) || isOld(asked ?? performance.timeOrigin);
  const { report, fleet } = history.past || latest;
  return {
    ...history, clusters, files, tab, report, fleet, moment, silent, heard: latest.time,
    now: moment ? moment.time : new Date(Date.now() + skew),
    failure: present.failure ?? log.failure,
    stale: !moment && (silent || isOld(latest.asked) || !tab?.current),
    pending: (history.at ?? "") !== view.at,
    ambiguous: !view.cluster && clusters.length > 0,
    missing: Boolean(present.answer && view.cluster && !tab),
  };
}

let redraw;

function draw() {
  const scene = sceneOf();
  // No answer may ever come, and the page must still go stale on time.
  const freshFor = present.answer?.asked + shelfLife - Date.now();
  clearTimeout(redraw);
  redraw = setTimeout(draw, freshFor > 0 ? freshFor : pollInterval);
  document.title = locked() ? "reckon" : title(scene);
  if (document.hidden) return;

  const { report, fleet, now } = scene;
  const shown = !locked() && report;
  drawLogin();
  byId("none").hidden = Boolean(scene.failure || !present.answer || scene.clusters.length);
  byId("cluster").hidden = !shown;
  byId("time").hidden = !shown || !scene.outline;
  for (const [name, applies] of Object.entries({ stale: scene.stale, pending: scene.pending, past: view.at })) document.body.classList.toggle(name, Boolean(applies));
  show(byId("clusters"), !locked() && scene.clusters.map((summary) => clusterTab(summary, scene.silent)));
  show(byId("notices"), !locked() && notices(scene, view));
  show(byId("files"), !locked() && unusedFiles(scene.files));
  if (!shown) return;

  show(byId("name"), `Cluster ${report.cluster}`);
  show(byId("glance"), glance(report, fleet, now));
  show(byId("blocks"), blocks(report, view, scene.clusters.length > 1, scene.changes));
  show(byId("tallies"), tallies(fleet, view));
  show(byId("machines"), machines(fleet, view, now));
  drawLog(scene);
}

function drawLog(scene) {
  const unread = h("p.empty", null, "Reading the log…");
  show(byId("stretch"), scene.timeline && stretchOptions(scene.timeline));
  byId("stretch").value = scene.timeline?.stretches.some((s) => String(s.first) === view.stretch) ? view.stretch : "";
  show(byId("timeline"), scene.timeline ? timeline(scene.timeline, view) : unread.cloneNode(true));
  show(byId("feed"), scene.feed ? feed(scene.feed, view) : unread);
  if (scene.outline) drawTime(scene);
}

function title({ tab, report, moment, silent }) {
  if (!tab) return "reckon";
  return `${tab.cluster}: ${moment ? `${condition(report).word} (past)` : silent ? "no answer" : standing(tab).word} · reckon`;
}

function drawLogin() {
  const opening = locked() && byId("login").hidden;
  byId("login").hidden = !locked();
  if (opening) byId("token").focus();
}

function clusterTab(summary, silent) {
  const { cluster } = summary;
  const { tone, word } = silent ? { tone: "idle", word: "No answer" } : standing(summary);
  return h("button.tab", { class: tone, "data-key": cluster, "data-do": "cluster", "data-value": cluster, "aria-current": cluster === view.cluster, title: word, "aria-label": `${cluster}: ${word}` },
    h("i"), cluster);
}

function drawTime({ outline, now, heard, stale, moment: past, fleet }) {
  const { last, began, moment, warnings, revisions } = outline;
  const slider = byId("slider");
  const mark = (kind) => (sequence) => h("i", { class: kind, style: `left: ${percent((sequence - 1) / Math.max(1, last - 1))}` });
  show(byId("marks"), warnings.map(mark("warning")), revisions.map(mark("revision")));
  slider.max = last;
  slider.value = !view.at ? last : /^\d+$/.test(view.at) ? view.at : moment.sequence;
  slider.title = `The log since ${stamp(began)}. Tall marks are revisions, and short ones warnings.`;
  slider.setAttribute("aria-valuetext", view.at ? `${stamp(moment.time)}, event ${moment.sequence} of ${last}` : "now");
  if (document.activeElement !== byId("clock")) byId("clock").value = stamp(past || !stale ? now : heard).replace(" ", "T");
  byId("live").setAttribute("aria-pressed", String(!view.at));
  const word = view.at ? "Live" : stale ? "Stale" : fleet.unconfirmed > 0 ? "Checking" : "Live";
  show(byId("live"), word);
  byId("live").classList.toggle("good", !view.at && word === "Live");
}

// goTo shows the moment after an event. The last one stands for now.
function goTo(sequence) {
  choose({ at: sequence >= byId("slider").max ? "" : String(Math.max(1, sequence)), feedPages: [] });
}

// step goes to the batch of events before or after the one that is shown, or is being asked for.
function step(direction) {
  const { outline, pending } = sceneOf();
  if (outline) goTo((pending ? byId("slider").valueAsNumber : direction < 0 ? outline.from : outline.through) + direction);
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
  "[": () => step(-1),
  "]": () => step(1),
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
  if (event.metaKey || event.ctrlKey !== event.altKey || byId("cluster").hidden) return;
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
  present.refresh();
});

addEventListener("hashchange", () => choose({ ...firstPages, ...fromAddress() }));
addEventListener("visibilitychange", () => {
  draw();
  present.refresh();
});
// A browser may stop a hidden tab's scripts altogether.
document.addEventListener("freeze", () => {
  document.title = "reckon";
});

present.run(learnPresent, () => {
  draw();
  if (present.failure) forgetAnswers();
  else if (!document.hidden) log.refresh();
  return !locked() && pollInterval;
});
log.run(learnLog, () => {
  draw();
  toAddress();
  return false;
});
draw();
