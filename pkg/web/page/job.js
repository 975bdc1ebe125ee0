import { Refusal, get } from "./api.js";
import { h } from "./dom.js";
import { between, count, decimal, duration, memory, moment, number } from "./format.js";
import { where } from "./jobs.js";
import { empty, meter, status, user } from "./parts.js";
import { linkTo, linkWith } from "./place.js";

export async function load(name) {
  try {
    return await get("/jobs/" + encodeURIComponent(name));
  } catch (error) {
    if (error instanceof Refusal && [400, 404].includes(error.status)) return { job: name, missing: error.message };
    throw error;
  }
}

export function render(job, now) {
  const heading = h(".heading", h("h2", `Job ${job.job}`), job.status && status(job.status), h("a.close", { href: linkWith({ job: "" }), "aria-label": "Close" }, "✕"));
  if (job.missing) return [heading, empty(job.missing)];
  return [
    heading,
    h("p.name", h("bdi", job.name)),
    job.reasons && h(".why", h("h3", "Why it waits"), h("ul", job.reasons.map((reason) => h("li", reason)))),
    facts(job, now),
    job.usage?.gpus && [h("h3", "Use of its GPUs"), job.usage.gpus.map(gpuUse)],
    h("h3", "History"),
    h("ol.history", history(job).map(([at, text, kind]) => h("li", { "data-status": kind }, h("time", moment(at)), h("span", text)))),
  ];
}

function facts(job, now) {
  const rows = {
    User: user(job.user),
    Queue: job.queue,
    Project: job.project,
    Description: job.description,
    Command: job.summary_only ? "Hidden from you" : h("code", job.command),
    Directory: job.dir && h("code", job.dir),
    "Asks for": [count(job.slots, "slot"), job.gpu_request, job.requirement].filter(Boolean).join(", "),
    "Run limit": job.run_limit_seconds && duration(1000 * job.run_limit_seconds),
    Elements: job.elements && h("a", { href: linkTo({ view: "jobs", match: job.id }) },
      Object.entries(job.elements).filter(([, n]) => n).map(([word, n]) => `${number(n)} ${word}`).join(", ")),
    Where: job.hosts && (job.ended ? where(job) : h("a", { href: linkTo({ view: "gpus", match: job.job }) }, where(job))),
    Waited: !job.elements && between(job.submitted, job.started ?? job.ended ?? now),
    Ran: job.started && between(job.started, job.ended ?? now),
    Used: job.usage && `${decimal(job.usage.cpu_seconds)} s of CPU, ${memory(job.usage.peak_kib / 1024)} at most`,
    Output: job.output && h("code", job.output),
  };
  return h("dl.facts", Object.entries(rows).map(([name, value]) => !!value && h("div", h("dt", name), h("dd", value))));
}

const gpuUse = (gpu) => h(".use",
  h("div", `${gpu.host} GPU ${gpu.index} ${gpu.profile ?? ""}`,
    h("span.muted", [gpu.percent !== undefined && `${gpu.percent}% busy`, gpu.peak_mib !== undefined && `peak ${memory(gpu.peak_mib)}`].filter(Boolean).join(", ") || "no readings")),
  gpu.percent !== undefined && meter(gpu.percent, 100),
  gpu.smaller && h("span.muted", `mig=${gpu.smaller} would have been enough`));

function history(job) {
  const lines = [[job.submitted, `Submitted from ${job.from_host} to the queue ${job.queue}`, "PEND"]];
  for (const run of [...(job.earlier_runs ?? []), job]) {
    if (run.started) lines.push([run.started, `Dispatched to ${where(run)}`, "RUN"]);
    if (!run.ended) continue;
    const done = run === job && job.status === "DONE";
    lines.push([run.ended, [done ? "Done" : "Exited", !done && run.exit_code !== undefined && ` with code ${run.exit_code}`, run.exit_reason && `. ${run.exit_reason}`], done ? "DONE" : "EXIT"]);
  }
  for (const event of job.events ?? []) lines.push([event.at, event.text]);
  return lines.sort(([a], [b]) => Date.parse(a) - Date.parse(b));
}
