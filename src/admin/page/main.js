// Asks the API once a second, and deals with the token and with failures.

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;

const page = { token: null, latest: null, isPaused: false, showsAllShapes: false };
let timer = null;
let round = 0;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A browser that blocks storage throws, and the token then lasts until the page is reloaded.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function keepToken(token) {
  page.token = token;
  withStorage((storage) => (token ? storage.setItem("token", token) : storage.removeItem("token")));
}

// Not with URLSearchParams, which would turn the + of a Base64 token into a space.
function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=(.*)/)?.[1];
  if (given == null) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    keepToken(decodeURIComponent(given));
  } catch {
    keepToken(given);
  }
}

// The path is relative, so that a reverse proxy may serve the page under a prefix.
async function ask(path) {
  // A header's value is a string of bytes.
  const token = page.token && String.fromCharCode(...new TextEncoder().encode(page.token));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.ok) return reply.json();
  const body = await reply.json().catch(() => null);
  throw new Refusal(reply.status, body?.error ?? `HTTP status ${reply.status}`);
}

function draw() {
  if (page.latest) render(page.latest, page.showsAllShapes);
}

// `view` is "dashboard", "login" or neither.
function display(view, notice) {
  byId("dashboard").hidden = byId("pause").hidden = view !== "dashboard";
  byId("dashboard").classList.toggle("stale", Boolean(notice));
  byId("login").hidden = view !== "login";
  byId("notice").hidden = !notice;
  fill(byId("notice"), notice);
}

function askForToken() {
  page.latest = null;
  announce();
  fill(byId("about"));
  display("login");
  byId("rejected").hidden = !page.token;
  keepToken(null);
  byId("token").focus();
}

function showFailure(error) {
  const isRefusal = error instanceof Refusal;
  const what = isRefusal ? `The request was refused: ${error.message}.` : "Sluice does not answer.";
  const age = page.latest ? ` These figures are from ${page.latest.at.toLocaleTimeString()}.` : "";
  announce("bad", isRefusal ? "refused" : "disconnected");
  display(page.latest && "dashboard", `${what}${age} Trying again.`);
}

async function poll() {
  clearTimeout(timer);
  const own = ++round;
  if (page.latest && (page.isPaused || document.hidden)) return;
  const outcome = await Promise.all([ask("api/status"), ask("api/history")]).catch((e) => e);
  // Something has asked again meanwhile, perhaps with another token.
  if (own !== round) return;
  if (outcome.status === 401) return askForToken();
  timer = setTimeout(poll, INTERVAL_MS);
  if (outcome instanceof Error) return showFailure(outcome);
  const [status, { samples }] = outcome;
  page.latest = { status, samples, at: new Date() };
  announce(status.readiness === "ready" ? "good" : status.ready ? "warn" : "bad", status.readiness);
  display("dashboard");
  draw();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  poll();
});
byId("pause").addEventListener("click", () => {
  page.isPaused = !page.isPaused;
  fill(byId("pause"), page.isPaused ? "Paused: resume" : "Pause");
  poll();
});
byId("more").addEventListener("click", () => {
  page.showsAllShapes = !page.showsAllShapes;
  draw();
});
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  poll();
});
addEventListener("resize", draw);
document.addEventListener("visibilitychange", poll);

page.token = withStorage((storage) => storage.getItem("token"));
takeTokenFromAddress();
poll();
