import { queryOf } from "./place.js";

// Unlike a cookie, this storage is not shared with the host's other ports.
const linked = new URLSearchParams(location.search).get("token");
if (linked && location.pathname === "/login") {
  localStorage.token = linked;
  history.replaceState(null, "", "/" + location.hash);
}

// logInAt takes the page to a master, which sends it on if another leads.
export const logInAt = (url) => location.replace(url + "/login" + queryOf({ token: localStorage.token }) + location.hash);

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(path, query = {}, method = "GET") {
  const response = await fetch("/api/v1" + path + queryOf(query), {
    method, headers: { Authorization: "Bearer " + localStorage.token }, redirect: "manual", signal: AbortSignal.timeout(30000),
  });
  if (response.type === "opaqueredirect") throw new Refusal(307, "Another master leads now");
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

// answers reports whether a master is there. Its answer cannot be read from here, and need not be.
export const answers = (url) => fetch(url + "/healthz", { mode: "no-cors", signal: AbortSignal.timeout(2000) }).then(() => true, () => false);
