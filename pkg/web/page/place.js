// All that the user has chosen is in the address, as #view?key=value, so any sight can be bookmarked.

export function place() {
  const at = location.hash.indexOf("?");
  const [view, query] = at < 0 ? [location.hash.slice(1), ""] : [location.hash.slice(1, at), location.hash.slice(at)];
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "gpus" };
}

export function queryOf(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query && "?" + query;
}

export const linkTo = ({ view, ...rest }) => "#" + view + queryOf(rest);

export const linkWith = (changes) => linkTo({ ...place(), ...changes });
