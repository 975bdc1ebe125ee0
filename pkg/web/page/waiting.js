import { get } from "./api.js";
import { h } from "./dom.js";
import { between, count, duration, hue, moment, number, sum, timeOfDay } from "./format.js";
import { card, clipped, empty, jobLink, jobPath, meter, search, status, table, user } from "./parts.js";
import { linkWith, queryOf } from "./place.js";

const mostReasons = 12;
const mostReservations = 12;
const mostInLine = 25;
const minute = 60000;
const hostCount = /: \d+ hosts?$/;

export const title = "Waiting";

let counted = {};

// Explaining every job of a large cluster takes a while, so the rest of the view neither waits for it nor sets its pace.
async function countWaits(filter) {
  if (counted.query !== queryOf(filter)) counted = { query: queryOf(filter), due: 0 };
  const [own, began] = [counted, performance.now()];
  if (began >= own.due) {
    own.due = Infinity;
    const asked = get("/waits", filter).catch(() => ({})).then(({ waits }) => { // the view's other requests report a failure
      Object.assign(own, { waits, due: began + 10 * (performance.now() - began) });
    });
    await Promise.race([asked, new Promise((enough) => setTimeout(enough, 100))]);
  }
  return own.waits;
}

export async function load(at) {
  const filter = { user: at.user?.trim() || "all", queue: at.queue };
  const [waits, reservations, next, { queues }] = await Promise.all([
    countWaits(filter), get("/reservations"), get("/jobs", { ...filter, status: "PEND,PSUSP", explain: true, limit: mostInLine }), get("/queues"),
  ]);
  return { waits, reservations, next, queues };
}

export const render = ({ waits, reservations, next, queues }, at, { now }) => [
  h(".toolbar", search("user", "User or group"), at.queue && h("a.chip", { href: linkWith({ queue: "" }) }, `Queue ${at.queue} ✕`)),
  h(".pair", waits ? reasons(merged(waits)) : card("Why jobs wait", "", empty("Counting…")), queueTable(queues)),
  timeline(reservations, Date.parse(now)),
  card("Next in line", next.more && `the first ${mostInLine}`, next.jobs.length ? lineTable(next.jobs, now) : empty("No job is pending.")),
];

// Reasons that differ only in how many hosts gave them are one.
function merged(waits) {
  const kinds = Map.groupBy(waits, (wait) => wait.status + wait.reason.replace(hostCount, ""));
  return [...kinds.values()]
    .map((alike) => (alike.length === 1 ? alike[0] : { ...alike[0], reason: alike[0].reason.replace(hostCount, ""), jobs: sum(alike.map((wait) => wait.jobs)) }))
    .sort((a, b) => b.jobs - a.jobs);
}

function reasons(waits) {
  const rest = sum(waits.slice(mostReasons).map((wait) => wait.jobs));
  return card("Why jobs wait", waits.length > 0 && count(sum(waits.map((wait) => wait.jobs)), "job"),
    waits.length ? h("ul.reasons", waits.slice(0, mostReasons).map((wait) =>
      h("li", h("b", number(wait.jobs)), h("div", h("span", wait.reason || "Starting"), meter(wait.jobs, waits[0].jobs)), status(wait.status))))
      : empty("Nothing waits."),
    rest > 0 && h("p.muted", `${count(rest, "more job")}, for ${count(waits.length - mostReasons, "other reason")}`));
}

const queueTable = (queues) => card("Queues", "", table([
  ["Queue", (q) => [h("a", { href: linkWith({ queue: q.name }) }, q.name), !q.open && h("span.badge.warn", "closed"), !q.active && h("span.badge.warn", "inactive")]],
  ["Priority", (q) => q.priority, "number"],
  ["Pending jobs", (q) => number(q.pending_jobs), "number"],
  ["Running slots", (q) => number(q.slots.running), "number"],
], queues));

const lineTable = (jobs, now) => table([
  ["Job", jobLink],
  ["Name", (job) => clipped(job.name)],
  ["User", (job) => user(job.user)],
  ["Asks for", (job) => clipped([job.gpu_request, count(job.slots, "slot")].filter(Boolean).join(", "))],
  ["Waited", (job) => between(job.submitted, now), "number"],
  ["Why", (job) => job.reasons?.[0], "prose"],
  ["Starts in", (job) => (job.plan?.start ? between(now, job.plan.start) : "–"), "number"],
], jobs);

const lengthOf = (job) => 1000 * (job.estimate_seconds ?? job.run_limit_seconds ?? NaN);

// Each reservation is a row: the jobs that must end first, and then the job itself. An end that nobody knows fades out.
function timeline({ jobs, blockers }, now) {
  if (!jobs.length) return card("Reservations", "", empty("No place is being kept for a job."));
  const running = new Map(blockers.map((job) => [job.job, job]));
  const rows = jobs.map((job) => ({ job, start: Date.parse(job.plan.start), before: (job.plan.blockers ?? []).map((name) => running.get(name)).filter(Boolean) }))
    .sort((a, b) => (a.start || Number.MAX_VALUE) - (b.start || Number.MAX_VALUE)).slice(0, mostReservations);
  const ahead = Math.max(10 * minute, ...rows.map(({ job, start }) => (start - now) + Math.min(lengthOf(job) || Infinity, Math.max(start - now, 5 * minute)) || 0)) * 1.08;
  const from = now - ahead / 8;
  const x = (time) => Math.min(Math.max((time - from) / (now + ahead - from), 0), 1);
  const step = minute * ([1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440].find((m) => ahead / (m * minute) <= 8) ?? 1440 * Math.ceil(ahead / minute / 1440 / 8));
  const ticks = [];
  for (let t = Math.ceil((now + step / 2) / step) * step; x(t) < 0.97; t += step) ticks.push(t);
  const bar = (job, kind, row, begins, ends, text) => h("a.bar.stop", {
    href: linkWith({ job: jobPath(job) }), class: kind + (ends ? "" : " open"), title: `Job ${job.job} of ${job.user}: ${job.name}`,
    "--hue": hue(job.user), "--row": row, "--from": x(begins), "--to": x(ends || Infinity),
  }, h("bdi", text));
  return card("Reservations", jobs.length > rows.length ? `the soonest ${rows.length} of ${number(jobs.length)}` : "places that are kept, and the jobs that must end first",
    h(".timeline",
      h(".lane.axis", h("div"), h(".track", h("b.tick", { "--from": x(now) }, "now"), ticks.map((t) => h("span.tick", { "--from": x(t) }, step < 720 * minute ? timeOfDay(t) : moment(t).slice(0, -3))))),
      rows.map(({ job, start, before }) => h(".lane.line", { "data-job": job.job },
        h(".label", h("div", jobLink(job), " ", clipped(job.name)), h("span.muted", { title: job.plan.where }, job.plan.where.replace(/[<>]/g, ""))),
        h(".track", h("i.now", { "--from": x(now) }), ticks.map((t) => h("i", { "--from": x(t) })),
          before.slice(0, 4).map((b, i) => bar(b, "blocker", i + 1, Date.parse(b.started), Math.min(Date.parse(b.started) + lengthOf(b) || start, start || Infinity), `${b.job} ${b.name}`)),
          before.length > 4 && h("span.muted.more", `and ${count(job.plan.blockers.length - 4, "more job")}`),
          start ? bar(job, "kept", 1, start, start + lengthOf(job), `${job.job} starts in ${duration(start - now)}`)
            : h("span.muted.more", { "--from": x(now) }, "Its start is not known, as a job in its way has no run limit"))))));
}
