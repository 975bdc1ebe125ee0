import { h } from "./dom.js";
import { hue } from "./format.js";
import { linkTo, linkWith, place } from "./place.js";

export const card = (title, aside, ...content) => h("section.card", h(".heading", h("h2", title), aside && h("span.muted", aside)), content);

export const empty = (text) => h("p.empty", text);

export const status = (word) => h("span.status", { "data-status": word }, word);

export const user = (name) => h("a.user", { href: linkTo({ view: "jobs", user: name }), "--hue": hue(name) }, name);

// A record of many elements opens its whole array.
export const jobPath = (job) => (job.count > 1 ? String(job.id) : job.job);

export const jobLink = (job) => h("a.id.stop", { href: linkWith({ job: jobPath(job) }), title: job.job }, job.job);

export const search = (key, label) =>
  h("input", { type: "search", name: key, value: place()[key], placeholder: label, "aria-label": label, spellcheck: "false", autocomplete: "off" });

export const choices = (key, label, options) =>
  h("nav.choices", { "aria-label": label }, options.map(([value, text]) =>
    h("a", { href: linkWith({ [key]: value, page: "" }), "aria-current": (place()[key] ?? "") === value && "true" }, text)));

// A column is its title, what it shows of a row, and perhaps a class.
export const table = (columns, rows) =>
  h(".scrolls", h("table",
    h("thead", h("tr", columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr.line", columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));

export const meter = (part, all, attributes = {}) => h(".meter", attributes, h("i", { "--part": all ? part / all : 0 }));

export const clipped = (text) => h("bdi.clipped", { title: text }, text);
