import { Refusal, answers, get, logInAt } from "./api.js";
import { h, show } from "./dom.js";
import { number, timeOfDay } from "./format.js";
import * as gpus from "./gpus.js";
import * as job from "./job.js";
import * as jobs from "./jobs.js";
import { onKey } from "./keys.js";
import { linkTo, linkWith, place } from "./place.js";
import * as users from "./users.js";
import * as waiting from "./waiting.js";

const views = new Map(Object.entries({ gpus, waiting, jobs, users }));
const [top, notices, main, dialog] = ["top", "notices", "view", "job"].map((id) => document.getElementById(id));

let cluster;
let masters = [];
let failure; // of the latest refresh
let turn = 0; // only the latest refresh may draw
let timer;

const viewOf = (at) => views.get(at.view) ?? gpus;

async function refresh() {
  clearTimeout(timer);
  const [own, at, began] = [++turn, place(), performance.now()];
  try {
    const [latest, data, opened] = await Promise.all([get("/cluster"), viewOf(at).load(at), at.job && job.load(at.job)]);
    if (own !== turn) return;
    [cluster, failure] = [latest, undefined];
    show(main, viewOf(at).render(data, at, cluster));
    showJob(opened);
  } catch (error) {
    if (own !== turn) return;
    failure = error;
    findLeader();
  }
  main.ariaBusy = "false";
  showFrame();
  // An open page must cost a large cluster's master little, and a hidden one nothing.
  const pause = failure ? 1000 : Math.min(Math.max(10 * (performance.now() - began), 1000), 30000);
  if (failure?.status !== 401) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function showJob(opened) {
  if (!opened) return dialog.close();
  show(dialog, h(".sheet", job.render(opened, cluster.now)));
  if (!dialog.open) dialog.showModal();
}

// A master that does not lead sends the page on to the one that does.
async function findLeader() {
  if (failure.status === 307) return logInAt(location.origin);
  if (failure instanceof Refusal || await answers(location.origin)) return;
  for (const url of cluster?.urls.slice(1) ?? []) {
    if (await answers(url)) return logInAt(url);
  }
}

async function watchMasters() {
  if (failure?.status === 401) return;
  if (!document.hidden) masters = (await get("/masters").catch(() => ({ masters }))).masters; // a refresh reports the failure
  showFrame();
  setTimeout(watchMasters, 5000);
}

function showFrame() {
  const current = viewOf(place());
  const mistaken = failure?.status === 400;
  document.title = [current.title, cluster?.name, "Basalt"].filter(Boolean).join(" · ");
  main.classList.toggle("stale", !!failure && !mistaken);
  show(top,
    h("a.brand", { href: "#gpus" }, h("img", { src: "/page/icon.svg", alt: "" }), h("h1", "Basalt"), h("span.muted", cluster?.name)),
    h("nav.views", { "aria-label": "Views" }, [...views].map(([view, module]) =>
      h("a", { href: linkTo({ view }), "aria-current": module === current && "page" },
        module.title, module === waiting && cluster?.jobs.pending > 0 && h("span.badge", number(cluster.jobs.pending))))),
    h("span.live", { class: failure && !mistaken && "lost", title: cluster && `Build ${cluster.build}` }, failure && !mistaken ? "Not live" : cluster && `Live from ${cluster.leader}`),
    h("button", { id: "theme", "aria-label": "Light or dark" }, "◐"),
    h("button", { id: "leave", title: "Revoke this link" }, cluster ? `Log out ${cluster.user}` : "Log out"));
  show(notices,
    failure && h("p.notice.bad", describe(failure), cluster && !mistaken && ` This is how things stood at ${timeOfDay(cluster.now)}.`),
    !failure && masters.filter((m) => m.trouble).map((m) =>
      h("p.notice.warn", { title: m.trouble }, `${m.name} does not answer. ${masters.filter((x) => !x.trouble).length} of ${masters.length} masters do.`)));
}

function describe(error) {
  if (error.status === 401) return "This login has ended. Run basalt web for another link.";
  return error instanceof Refusal ? `${error.message}.` : "The master does not answer.";
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  localStorage.theme = theme;
}

const isDark = () => (localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches);

document.addEventListener("click", ({ target }) => {
  if (target.id === "theme") setTheme(isDark() ? "light" : "dark");
  if (target.id === "leave") get("/token", {}, "DELETE").then(() => location.reload(), refresh);
  if (target === dialog) dialog.close();
});
document.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", linkWith({ [target.name]: target.value, page: "" }));
  clearTimeout(timer);
  turn++;
  timer = setTimeout(refresh, 150);
});
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
dialog.addEventListener("close", () => place().job && location.assign(linkWith({ job: "" })));
addEventListener("hashchange", () => {
  main.ariaBusy = "true";
  showFrame();
  refresh();
});

setTheme(localStorage.theme ?? "");
refresh();
watchMasters();
