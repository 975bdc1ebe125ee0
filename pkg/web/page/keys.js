const middle = (element) => element.getBoundingClientRect().x + element.offsetWidth / 2;

// step moves the focus among jobs: along a line, or to the nearest job of the next line that has any.
function step(key) {
  const stops = [...document.querySelectorAll("main .stop")];
  const from = document.activeElement;
  const at = stops.indexOf(from);
  if (at < 0) return key === "ArrowRight" && stops[0];
  if (key === "ArrowLeft" || key === "ArrowRight") return stops[at + (key === "ArrowLeft" ? -1 : 1)];
  const onward = key === "ArrowUp" ? stops.slice(0, at).reverse() : stops.slice(at);
  const line = onward.find((stop) => stop.closest(".line") !== from.closest(".line"))?.closest(".line");
  const distance = (stop) => Math.abs(middle(stop) - middle(from));
  return line && [...line.querySelectorAll(".stop")].sort((a, b) => distance(a) - distance(b))[0];
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input")) {
    if (event.key === "Enter") document.querySelector("main .stop")?.focus();
    return;
  }
  const focused = event.key === "/" ? document.querySelector("main input") : event.key.startsWith("Arrow") && step(event.key);
  const clicked = { "[": "[rel=prev]", "]": "[rel=next]", t: "#theme" }[event.key] ?? (/^[1-4]$/.test(event.key) && `.views a:nth-child(${event.key})`);
  if (focused) {
    focused.focus();
    event.preventDefault();
  } else if (clicked) {
    document.querySelector(clicked)?.click();
  }
}
