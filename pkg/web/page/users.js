import { get } from "./api.js";
import { h } from "./dom.js";
import { count, decimal, hue, number, percent, sum } from "./format.js";
import { card, choices, empty, meter, search, table, user } from "./parts.js";

const mostUsers = 200;
const slicesPerGPU = 7;

export const title = "Users";

// Whole days in UTC are the periods that history has ready sums for.
export async function load(at) {
  const from = new Date(new Date().setUTCHours(-24 * ((parseInt(at.days) || 7) - 1), 0, 0, 0));
  const [usage, gpus] = await Promise.all([get("/usage", { ended_from: from.toISOString() }), get("/gpus", { only: "trouble", limit: 1 })]);
  return { ...usage, held: new Map(Object.entries(gpus.users ?? {})), slices: sum(Object.values(gpus.slices)) };
}

export function render({ users, warning, held, slices }, at) {
  const rows = users.filter((u) => u.user.includes(at.match?.trim() ?? ""))
    .map((u) => ({ ...u, held: held.get(u.user) ?? 0, hours: u.gpu_hours + u.slice_hours / slicesPerGPU }))
    .sort((a, b) => b.held - a.held || b.hours - a.hours || b.slot_hours - a.slot_hours);
  const bar = (key, text) => {
    const most = Math.max(...rows.map((u) => u[key]));
    return (u) => h(".amount", meter(u[key], most, { "--hue": hue(u.user), class: "tinted" }), h("span", text(u[key])));
  };
  return [
    h(".toolbar", search("match", "User"), choices("days", "Period, in days of UTC", [["1", "Today"], ["", "7 days"], ["30", "30 days"], ["365", "A year"]])),
    card("Usage by user", warning ?? (rows.length > mostUsers ? `the first ${mostUsers} of ${count(rows.length, "user")}` : "hours are those of jobs that ended in the period; a slice is a seventh of a GPU"),
      rows.length ? table([
        ["User", (u) => user(u.user)],
        ["Slices now", bar("held", (n) => [number(n), h("span.muted", ` · ${percent(n, slices)}`)]), "wide"],
        ["Running", (u) => number(u.jobs.running), "number"],
        ["Waiting", (u) => number(u.jobs.pending + u.jobs.held), "number"],
        ["Ended", (u) => number(u.ended_jobs), "number"],
        ["GPU hours", bar("hours", decimal), "wide"],
        ["Slot hours", (u) => decimal(u.slot_hours), "number"],
      ], rows.slice(0, mostUsers)) : empty("Nobody has had a job in this period.")),
  ];
}
