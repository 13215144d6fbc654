// The lines under the bar, which say why the page is not simply the whole cluster as it is now.
import { Refusal } from "./daemon.js";
import { h } from "./dom.js";
import { number, plural, stamp } from "./parts.js";

const notice = (key, tone, ...content) => h("p.notice", { class: tone, "data-key": key }, content);
const backToNow = () => h("button", { "data-do": "live" }, "Back to now");

export function notices(scene, view) {
  const { failure, silent, tab, report, moment, outline } = scene;
  const problem = failure instanceof Refusal ? `The daemon says: ${failure.message}.` : (failure || silent) && "The daemon does not answer.";
  return [
    problem && notice("failure", "bad", h("span", null, problem, silent && report && !moment && ` What is shown is from ${stamp(scene.heard)}.`),
      view.at && !moment && backToNow()),
    scene.ambiguous && notice("ambiguous", "warn", "This link names no cluster, and the daemon has several. Choose one above."),
    scene.missing && notice("missing", "bad", `The daemon says: there is no cluster "${view.cluster}".`),
    // Without a log that can be read, there is no card to say it.
    tab?.trouble && (!report || moment) && notice("trouble", "bad", `Nothing is done to this cluster: ${tab.trouble}.`),
    !silent && report && !moment && !report.live && !report.trouble && (tab.current
      ? notice("standby", "idle", `This daemon stands by, and shows what the leader tells it: ${report.leader}.`)
      : notice("standby", "warn", "This daemon is not acting on the cluster and hears from no leader, so this is what it last knew.")),
    tab && !report && !problem && !tab.trouble && !tab.sequence && notice("unread", "idle", "The daemon has yet to read this cluster's log."),
    moment && notice("past", "warn",
      h("span.brief", null, h("b", null, `As it was at ${stamp(moment.time)}`), `, after event ${number(moment.sequence)} of ${number(outline.last)}`,
        outline.through > outline.from && ` and ${plural(outline.through - outline.from, "other")} of that instant`, ` · ${moment.subject}: ${moment.text}`)),
    view.host && report && notice("host", "busy", h("span", null, "Only ", h("b", null, view.host), " is shown."), h("button", { "data-do": "host", "data-value": "" }, "Show all hosts")),
  ];
}
