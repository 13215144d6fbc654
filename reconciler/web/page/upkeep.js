// The cards of routine work, each of which is there only if the cluster has any.
import { h } from "./dom.js";
import { age, card, firstNames, number, plural, startsIn, unbroken, zoned } from "./parts.js";

export const upkeepCards = (report, now) => [scheduleCard(report, now), notificationCard(report, now), recoveryCard(report)];

// Work that waits for a window or for the canaries is no fault, so this card is never red or amber.
function scheduleCard({ window, canaries, waiting }, now) {
  if (!window && !canaries) return null;
  const next = waiting.filter((wait) => wait.until).sort((a, b) => new Date(a.until) - new Date(b.until))[0];
  const lines = [next && `Waiting work ${startsIn(next.until, now, window?.timeZone)}`, canaries && `Canaries go first: ${firstNames(canaries)}`];
  if (!window) return card("Canaries", "idle", plural(canaries.length, "host"), lines);
  return card("Maintenance window", window.open || window.overridden ? "busy" : "idle", window.open ? "Open" : window.overridden ? "Overridden" : "Closed",
    window.changes && `${window.open ? "Closes" : "Opens"} at ${zoned(window.changes, window.timeZone)}`,
    window.overridden && "An operator has let the present work go on outside it", lines);
}

// An event is always on its way for a moment.
const lateMilliseconds = 60_000;

function notificationCard({ notifications }, now) {
  if (!notifications) return null;
  const isLate = ({ waitingSince, error }) => error || (waitingSince && new Date(now) - new Date(waitingSince) > lateMilliseconds);
  const late = notifications.filter(isLate);
  return card("Notifications", late.length ? "warn" : "good", late.length ? `${late.length} of ${notifications.length} behind` : "Up to date",
    notifications.map(({ name, waitingSince, error }) =>
      `${name}: ${waitingSince ? `has events waiting for ${age(waitingSince, now)}` : error ? "failed" : "has every event"}${error ? ` · ${error}` : ""}`));
}

function recoveryCard({ recovered }) {
  if (!recovered) return null;
  const { namespace, prefix, moment, totals } = recovered;
  const counts = totals && ["created", "overwritten", "kept", "failed"].filter((kind) => totals[kind]).map((kind) => `${number(totals[kind])} ${kind}`);
  return card("Last recovery", totals?.failed ? "warn" : "idle", counts?.join(", ") || "Nothing came back",
    `${namespace ? `Namespace ${namespace}` : `Prefix ${prefix}`}, as it was at ${unbroken(moment)}`,
    totals?.notes && h("details", null, h("summary", null, plural(totals.notes.length, "note")), h("pre", null, totals.notes.join("\n"))));
}
