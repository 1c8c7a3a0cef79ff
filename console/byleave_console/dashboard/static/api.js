// The way to the server. The token lives in this tab's session storage, which no other port can read.

const given = new URLSearchParams(location.search).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", `/${location.hash}`);
}

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  let response;
  try {
    response = await fetch(`/api/${path}`, { headers, credentials: "omit", ...options });
  } catch {
    throw new Failure("The dashboard does not answer. Is `byleave dashboard` still running?", 0);
  }
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Failure(body.error ?? `The dashboard failed (${response.status}).`, response.status);
  return body;
}

export function get(path, query = {}) {
  const set = Object.entries(query).filter(([, value]) => value || value === 0);
  return send(set.length ? `${path}?${new URLSearchParams(set)}` : path);
}

export const post = (path, body = {}) => send(path, { method: "POST", body: JSON.stringify(body) });

export const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** Repeat `step` while `element` is on the page, but not while the tab is hidden. */
export async function poll(element, milliseconds, step) {
  for (await sleep(milliseconds); element.isConnected; await sleep(milliseconds)) {
    // The wait for questions says so when the server is gone.
    if (!document.hidden) await step().catch((error) => error instanceof Failure || reportError(error));
  }
}
