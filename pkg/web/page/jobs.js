import { get } from "./api.js";
import { h } from "./dom.js";
import { between, moment } from "./format.js";
import { card, choices, clipped, empty, jobLink, search, status, table, user } from "./parts.js";

export const title = "Jobs";

const everyStatus = "PEND,PSUSP,RUN,USUSP,SSUSP,DONE,EXIT";

export function load(at) {
  const match = at.match?.trim() ?? "";
  const which = /^[1-9]\d*(\[\d+\])?$/.test(match) ? { job: match, history: true } : { name: match && `*${match}*` };
  return get("/jobs", { ...which, user: at.user?.trim() || "all", status: at.status || everyStatus, order: "latest", limit: 100 });
}

export const where = (run) => (run.hosts ?? []).map(({ host, gpus = [] }) =>
  [host, ...gpus.map((gpu) => `GPU ${gpu.index}` + (gpu.slices ? ` (${gpu.slices}g)` : ""))].join(" ")).join(", ");

export const render = ({ jobs, more, warning }, _, { now }) => [
  h(".toolbar", search("match", "Name, or any job's ID"), search("user", "User or group"),
    choices("status", "Status", [["", "All"], ["RUN", "Running"], ["PEND,PSUSP", "Pending"], ["USUSP,SSUSP", "Suspended"], ["DONE", "Done"], ["EXIT", "Failed"]])),
  card("Latest changes", warning ?? (more && "the latest 100"), jobs.length ? table([
    ["Job", jobLink],
    ["Status", (job) => [status(job.status), job.exit_code > 0 && h("span.muted", ` ${job.exit_code}`)]],
    ["Name", (job) => clipped(job.name)],
    ["User", (job) => user(job.user)],
    ["Queue", (job) => job.queue],
    ["Where", (job) => clipped(where(job))],
    ["Submitted", (job) => moment(job.submitted), "number"],
    ["Waited", (job) => between(job.submitted, job.started ?? job.ended ?? now), "number"],
    ["Ran", (job) => (job.started ? between(job.started, job.ended ?? now) : "–"), "number"],
  ], jobs) : empty("No job matches. One that ended long ago is found by its ID.")),
];
