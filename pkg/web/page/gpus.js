import { get } from "./api.js";
import { h } from "./dom.js";
import { count, hue, memory, model, number, percent, sum } from "./format.js";
import { card, choices, empty, search } from "./parts.js";
import { linkTo, linkWith } from "./place.js";

const hostsPerPage = 24;
const states = {
  used: "Held by jobs",
  reserved: "Free, and kept for a job that waits",
  idle: "A job could have them now",
  stranded: "Free and in order, but their memory is taken, no instance stands on them, or their host has no job slot left",
  unavailable: "On a GPU or host that is down, broken or closed",
};
const hostStatuses = { unavail: "down", closed_Adm: "closed", closed_LIM: "faulty", closed_Drain: "draining", closed_Boot: "rebooting", closed_Fail: "failed",
  closed_Wind: "outside its window", closed_Excl: "exclusive", closed_Full: "full" };

const total = (slices) => sum(Object.keys(states).map((state) => slices[state]));
const columnsOf = (gpu) => sum(gpu.blocks.map((b) => b.span));
const pageOf = (at) => Math.max(parseInt(at.page) || 1, 1);

export const title = "GPUs";

export const load = (at) => get("/gpus", { match: at.match?.trim(), only: at.only, skip: (pageOf(at) - 1) * hostsPerPage, limit: hostsPerPage });

export function render({ slices, models = [], hosts = [], users = {}, drawn = [], matched }, at, cluster) {
  const troubled = hosts.filter((host) => host.trouble).length;
  return [
    h(".summary", slicesCard(slices, models), tiles(hosts, models, cluster.jobs)),
    hosts.length > hostsPerPage && overview(hosts, drawn),
    h(".toolbar",
      search("match", "Host, user, job ID or model"),
      choices("only", "Hosts to show", [["", "All"], ["idle", "With idle slices"], ["stranded", "With stranded"], ["trouble", troubled ? `In trouble (${number(troubled)})` : "In trouble"]]),
      owners(users),
      pager(pageOf(at), matched)),
    drawn.length ? h(".hosts", drawn.map((host) => hostCard(host, at.match?.trim()))) : empty(hosts.length ? "No host matches." : "No host runs jobs."),
  ];
}

function slicesCard(slices, models) {
  if (!models.length) return card("Compute slices", "", empty("No host has reported a GPU."));
  const all = total(slices);
  return card("Compute slices", `${percent(slices.used, all)} of ${number(all)} in use`,
    h(".stack", { "aria-hidden": "true" }, Object.keys(states).map((state) => slices[state] > 0 && h("i", { "data-state": state, "--grow": slices[state] }))),
    h("dl.legend", Object.entries(states).map(([state, meaning]) =>
      h("div", { title: meaning, class: !slices[state] && "none" }, h("dt", h("i", { "data-state": state }), state), h("dd", number(slices[state]))))),
    h(".rooms", models.map(({ model: name, room = {} }) =>
      h(".room", h("span.muted", `Room on ${model(name)}`),
        Object.keys(room).length ? Object.entries(room).map(([profile, n]) => h("span.chip", { class: !n && "none" }, h("b", number(n)), " × ", profile)) : h("span.chip.none", "none")))));
}

function tiles(hosts, models, jobs) {
  const gpus = (...statuses) => sum(models.flatMap((m) => Object.entries(m.gpus).filter(([s]) => !statuses.length || statuses.includes(s)).map(([, n]) => n)));
  const down = hosts.filter((host) => host.status === "unavail").length;
  const note = (parts, otherwise) => parts.filter(([n]) => n).map(([n, word]) => `${number(n)} ${word}`).join(", ") || otherwise;
  const tile = (label, value, of, text, href, bad) =>
    h("a.card.tile", { href, class: bad && "bad" }, h("h2", label), h("strong", number(value), of !== null && h("small", ` / ${number(of)}`)), h("span", text));
  return h(".tiles",
    tile("Running", jobs.running, null, `${number(sum(hosts.map((x) => x.used_slots)))} of ${count(sum(hosts.map((x) => x.slots)), "slot")}`, linkTo({ view: "jobs", status: "RUN" })),
    tile("Waiting", jobs.pending, null, note([[jobs.held, "held"], [jobs.suspended, "suspended"]], jobs.pending ? "see why" : "nothing waits"), linkTo({ view: "waiting" })),
    tile("Hosts up", hosts.length - down, hosts.length, note([[down, "down"], [hosts.filter((x) => x.status === "closed_Adm").length, "closed"]], "all answer"), linkTo({ view: "gpus", only: down && "trouble" }), down > 0),
    tile("GPUs healthy", gpus("ok"), gpus(), note([[gpus("error"), "failed"], [gpus("unavail"), "unreachable"], [gpus("closed"), "closed"], [gpus("warning"), "with a warning"]], "no faults"),
      linkTo({ view: "gpus", only: gpus() > gpus("ok") && "trouble" }), gpus("error", "unavail") > 0));
}

// The search box does for the keyboard what these cells do for the mouse.
function overview(hosts, drawn) {
  const onPage = new Set(drawn.map((host) => host.host.name));
  return card("All hosts", "deeper is busier; red is trouble; marked are those below",
    h(".cells", { "aria-hidden": "true", class: hosts.length > 2000 && "tiny" }, hosts.map((host) => {
      const [used, all] = total(host.slices) ? [host.slices.used, total(host.slices)] : [host.used_slots, host.slots];
      return h("a", {
        href: "#gpus?match=" + host.name, tabindex: "-1", title: `${host.name}: ${hostStatuses[host.status] ?? host.status}, ${percent(used, all)} in use`,
        class: (host.trouble ? "trouble" : "") + (onPage.has(host.name) ? " drawn" : ""), "--part": percent(used, all),
      });
    })));
}

const owners = (users) =>
  h(".owners", Object.entries(users).sort(([, a], [, b]) => b - a).slice(0, 6).map(([name, n]) =>
    h("a.user", { href: linkWith({ match: name, page: "" }), "--hue": hue(name), title: `${name} holds ${count(n, "slice")}` }, name, h("span.muted", number(n)))));

function pager(page, matched) {
  const pages = Math.ceil(matched / hostsPerPage);
  const turn = (to, rel, text) => h("a", { href: to >= 1 && to <= pages && linkWith({ page: to }), rel, "aria-label": `Page ${to}` }, text);
  return (pages > 1 || page > 1) && h("nav.pager", { "aria-label": "Pages" }, turn(Math.min(page - 1, pages), "prev", "‹"), `${page} of ${number(pages)}`, turn(page + 1, "next", "›"));
}

function hostCard({ host, problem, gpus = [] }, match) {
  const word = hostStatuses[host.status] ?? host.status;
  const tone = ["unavail", "closed_LIM", "closed_Fail"].includes(host.status) ? "bad" : problem ? "warn" : "";
  const sought = (job) => job.user === match || job.job === match || job.job.startsWith(match + "[");
  const picks = gpus.some((gpu) => gpu.blocks.some((b) => b.jobs?.some(sought)));
  return h("section.card.host", { "data-host": host.name, class: host.status === "unavail" && "down" },
    h(".heading",
      h("h3", host.name),
      word !== "ok" && h("span.badge", { class: tone }, word),
      h("span.muted.models", [...new Set(gpus.map((gpu) => model(gpu.model)))].join(", ") || "no GPUs", gpus.some((gpu) => gpu.simulated) && " (simulated)"),
      h("span.muted", `${number(host.used_slots)} / ${count(host.slots, "slot")}`)),
    problem && h("p.problem", { class: tone }, problem),
    gpus.map((gpu) => gpuRow(gpu, picks && sought)));
}

function gpuRow(gpu, sought) {
  const readings = [gpu.percent !== undefined && `${gpu.percent}%`, gpu.celsius !== undefined && `${gpu.celsius}°`].filter(Boolean);
  const tone = { error: "bad", unavail: "bad", closed: "warn", warning: "warn" }[gpu.status];
  const used = gpu.used_mib === undefined ? "" : `${memory(gpu.used_mib)} of `;
  return [
    h(".gpu.line", { "data-gpu": gpu.index, "data-health": gpu.status, role: "group", "aria-label": `GPU ${gpu.index}, ${gpu.status}` },
      h("span.index", { class: tone, title: `${gpu.uuid}\n${gpu.status}, ${used}${memory(gpu.memory_mib)}` }, gpu.index),
      h(".blocks", { "--columns": columnsOf(gpu) }, joined(gpu.blocks).map((b) => block(b, gpu, sought))),
      h("span.readings", h("span", readings.join(" ")), gpu.slices.stranded > 0 && h("span.stranded", `${gpu.slices.stranded} stranded`))),
    gpu.problem && h("p.problem.indented", { class: tone }, gpu.problem),
  ];
}

// Neighbours that are kept for one job, or are out of use, read better as one.
function joined(blocks) {
  const all = [];
  for (const b of blocks) {
    const last = all.at(-1);
    if (["reserved", "unavailable"].includes(b.state) && last?.state === b.state && last.jobs?.[0].job === b.jobs?.[0].job) {
      last.span += b.span;
    } else {
      all.push({ ...b });
    }
  }
  return all;
}

function block({ span, state, profile, jobs = [] }, gpu, sought) {
  const size = profile ?? (gpu.mig ? "" : "whole GPU");
  const attributes = { "data-state": state, "--span": span, class: gpu.status === "error" && "failed" };
  const job = jobs.find((j) => j.job) ?? jobs[0];
  if (!job) {
    const meaning = states[state] ?? "Memory with no compute slice of its own";
    return h(".block", { ...attributes, title: `${size} ${state}: ${meaning}`.trim() }, size && h("span", size));
  }
  if (jobs.every((j) => !j.job)) {
    const title = `${size} ${state === "reserved" ? "kept for" : "in use by"} a job that is hidden from you`.trim();
    return h(".block", { ...attributes, title, "aria-label": title, "--hue": hue(job.user) }, h("span", span > 1 ? job.name : "·"));
  }
  const use = (j) => [j.percent !== undefined && `${j.percent}% busy`, j.peak_mib !== undefined && `peak ${memory(j.peak_mib)}`];
  const line = (j) => [`Job ${j.job} of ${j.user}`, j.name, j.status, ...use(j)].filter(Boolean).join(", ");
  const title = state === "reserved" ? `Kept for job ${job.job} of ${job.user}: ${job.name}`
    : [size, ...jobs.filter((j) => j.job).map(line)].join("\n");
  Object.assign(attributes, { href: linkWith({ job: job.job }), title, "aria-label": title, "data-job": job.job, "data-status": job.status, "--hue": hue(job.user) });
  if (sought && !jobs.some(sought)) attributes.class = "faded";
  if (state === "reserved") return h("a.block.stop", attributes, h("span", span > 1 ? `kept for ${job.job}` : `→ ${job.job}`));
  const more = jobs.length > 1 ? ` +${jobs.length - 1}` : "";
  const second = job.status === "RUN" ? job.user : job.status === "PEND" ? "starting" : job.status;
  return h("a.block.stop", attributes,
    span > 1 ? [h("b", h("bdi", job.name), more), h("span", `${second} · ${job.job}`, span > 2 && ` · ${size}`, span > 2 && job.percent !== undefined && ` · ${job.percent}% busy`)] : [h("b", job.job, more), h("span", second)],
    job.peak_mib !== undefined && h("i", { "--part": sum(jobs.map((j) => j.peak_mib ?? 0)) / ((gpu.memory_mib * span) / columnsOf(gpu)) }));
}
