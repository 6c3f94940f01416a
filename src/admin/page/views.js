// From the API's replies to what is on the page.

const FEW_SHAPES = 10;
// An ORM's long list of columns comes between the verb and the tables, so the middle is cut.
const SQL_HEAD = 60;
const SQL_TAIL = 130;
const REPLICA_COLOURS = ["replica", ...[1, 2, 3, 4, 5].map((n) => `replica-${n}`)];
const TONES = {
  serving: "good",
  answering: "good",
  lagging: "warn",
  read_only: "warn",
  building: "warn",
  out: "bad",
  down: "bad",
};

const trafficPlot = new Plot("traffic", { isStacked: true, format: rate, least: 4 });
const lagPlot = new Plot("lag", { isStacked: false, format: milliseconds, least: 100 });

const toneOf = (state) => TONES[state] ?? "idle";
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);
const stateBadge = (state) => badge(toneOf(state), state.replace("_", "-"));
const cause = ({ state, why }) => why != null && html("p", { class: `why ${toneOf(state)}` }, why);
const faint = (...text) => html("p", { class: "faint" }, text);
const empty = (...text) => html("p", { class: "empty" }, text);
const number = (text) => html("span", { class: "number" }, text);
const allReads = ({ reads }) => reads.primary + reads.replica + reads.sluice;

function facts(pairs) {
  const fact = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: "facts" }, pairs.map(fact));
}

// In the tab's title too, if it is bad news.
function announce(tone, state) {
  document.title = tone === "good" || !state ? "Sluice" : `Sluice: ${state}`;
  fill(byId("readiness"), state && badge(tone, state));
}

function render({ status, samples }, showsAllShapes) {
  const servers = status.servers.map((server, place) => ({
    ...server,
    label: server.name,
    colour: place === 0 ? "primary" : REPLICA_COLOURS[(place - 1) % REPLICA_COLOURS.length],
    values: rates(samples, (sample) => sample.servers[server.name]?.statements),
  }));
  const own = {
    label: "answered by Sluice",
    colour: "sluice",
    values: rates(samples, (sample) => sample.reads.sluice),
  };
  const replicas = servers.filter(({ role }) => role === "replica");
  const total = sum([...servers, own].map(({ values }) => values.at(-1) ?? 0));

  fill(byId("about"), `version ${status.version} · up ${duration(status.uptime_seconds)}`);

  fill(byId("figures"), figures(status, samples, replicas, total));
  fill(byId("hub"), hub(status, own));
  fill(byId("servers"), servers.map(serverItem));
  fill(byId("wires"), wires(servers, total));

  trafficPlot.show(samples, [...servers, own], "Waiting for the first samples.");
  const lags = replicas.map((replica) => ({
    ...replica,
    values: samples.map((sample) => sample.servers[replica.name]?.lag_ms),
  }));
  lagPlot.show(samples, lags, lags.length ? "No replica's lag is known." : "There are no replicas.");

  fill(byId("reasons"), reasons(status.reads));
  fill(byId("filters"), filterList(status.filters));
  fill(byId("shapes"), shapeTable(status.shapes, showsAllShapes));
  const isCut = status.shapes.some(({ sql }, at) => at >= FEW_SHAPES || shortened(sql) !== sql);
  byId("more").hidden = !isCut;
  fill(byId("more"), showsAllShapes ? "Show less" : "Show all, in full");
}

function figures({ reads, clients, servers }, samples, replicas, total) {
  const figure = (name, value, note) =>
    html(
      "div",
      { class: "card" },
      html("dt", {}, name),
      html("dd", {}, value),
      html("dd", { class: "faint" }, note),
    );
  const minute = samples.slice(-61);
  const growth = (counter) => (minute.length ? counter(minute.at(-1)) - counter(minute[0]) : 0);
  const lately = 1 - growth((sample) => sample.reads.primary) / growth(allReads);
  const serving = replicas.filter(({ state }) => state === "serving");
  const lags = replicas.map(({ lag_ms }) => lag_ms).filter((lag) => lag != null);
  const waiting = sum(servers.map(({ connections }) => connections.waiting));
  const open = sum(servers.map(({ connections }) => connections.open));
  return [
    figure(
      "Reads offloaded, last minute",
      percent(lately),
      reads.total
        ? `${percent(reads.offloaded_ratio)} of ${count(reads.total)} since the start`
        : "no reads yet",
    ),
    figure(
      "Statements per second",
      rate(total),
      `${rate(rates(samples, allReads).at(-1) ?? 0)} of them reads`,
    ),
    figure(
      "Replicas serving",
      `${serving.length} of ${replicas.length}`,
      lags.length ? `the worst lag is ${milliseconds(Math.max(...lags))}` : "no lag is known",
    ),
    figure(
      "Clients",
      count(clients),
      waiting ? `${count(waiting)} waiting for a connection` : plural(open, "server connection"),
    ),
  ];
}

function hub({ clients }, own) {
  return [
    html("h3", {}, key(own.colour, "Sluice")),
    faint(plural(clients, "client")),
    faint(`answers ${rate(own.values.at(-1) ?? 0)}/s itself`),
  ];
}

function serverItem(server) {
  const { name, role, address, group, state, connections, colour, values } = server;
  const title = [html("h3", {}, key(colour, name)), stateBadge(state)];
  const about = faint(address, group && ` · group ${group}`);
  return html(
    "li",
    {},
    html("div", {}, html("div", { class: "title" }, title), about),
    facts([
      ["Statements/s", rate(values.at(-1))],
      ["Lag", role === "replica" ? milliseconds(server.lag_ms) : NONE],
      ["Connections", `${connections.open} of ${connections.limit ?? "?"}`],
      ["Running", count(server.running)],
      ["Waiting", count(connections.waiting)],
    ]),
    cause(server),
    server.differences.map(({ description, effect }) =>
      html("p", { class: "why warn" }, `${description}, so ${effect}`),
    ),
  );
}

// From Sluice to each server, as thick as its share of the statements.
function wires(servers, total) {
  const box = byId("wires").getBoundingClientRect();
  const isHubAbove = byId("hub").getBoundingClientRect().right > box.right;
  return servers.map(({ colour, values, up, drained }, place) => {
    const item = byId("servers").children[place].getBoundingClientRect();
    const [x, y, middle] = [box.width, item.top + item.height / 2 - box.top, box.height / 2];
    const d = isHubAbove
      ? `M10,0V${y - 14}Q10,${y} 24,${y}H${x}`
      : `M0,${middle}C${x / 2},${middle} ${x / 2},${y} ${x},${y}`;
    // Stacked, the wires run on top of each other, where width and colour would mean nothing.
    const share = isHubAbove ? 0 : (values.at(-1) ?? 0) / (total || 1);
    const style = coloured(isHubAbove ? "faint" : colour);
    const look = { class: up && !drained ? "" : "unused", style };
    return svg("path", { ...look, d, "stroke-width": 2 + share * 14 });
  });
}

function reasons({ total, primary, stayed_on_primary }) {
  if (!primary) return empty(total ? "No read has gone to the primary." : "No reads yet.");
  const item = ({ reason, meaning, count: n }) =>
    html(
      "li",
      {},
      html("span", {}, html("code", {}, reason), " ", html("small", {}, meaning)),
      number(count(n)),
      number(percent(n / primary, 0)),
      html("div", { class: "bar" }, html("div", { style: { width: `${(n / primary) * 100}%` } })),
    );
  return html("ul", {}, stayed_on_primary.map(item));
}

function progress({ step, server, rows, expected_rows }) {
  const place = server == null ? "" : `, on ${server}`;
  const text = `${step.replace("_", " ")}: ${count(rows)} of about ${plural(expected_rows, "row")}`;
  const width = `${(rows / (expected_rows || 1)) * 100}%`;
  return [faint(text + place), html("div", { class: "bar" }, html("div", { style: { width } }))];
}

function filterList(filters) {
  if (!filters.length) {
    const section = html("code", {}, "[[filter]]");
    return empty("The configuration has no ", section, ".");
  }
  const item = (filter) =>
    html(
      "li",
      {},
      html(
        "div",
        { class: "title" },
        html("h3", {}, filter.name),
        stateBadge(filter.state),
        filter.answering && filter.building && badge("warn", "rebuilding"),
        filter.mismatches > 0 && badge("bad", `${plural(filter.mismatches, "row")} missed`),
      ),
      cause(filter.answering ? { ...filter, state: "building" } : filter),
      filter.progress && progress(filter.progress),
      facts([
        ["Lookups stopped", count(filter.stopped)],
        ["Passed on", count(filter.passed)],
        ["False positives", percent(filter.false_positive_ratio, 3)],
        ["Keys", count(filter.keys)],
        ["Memory", bytes(filter.bytes)],
        ["Lag", milliseconds(filter.answering ? filter.lag_ms : null)],
      ]),
    );
  return html("ul", {}, filters.map(item));
}

function shortened(sql) {
  const all = [...sql];
  if (all.length <= SQL_HEAD + SQL_TAIL) return sql;
  return `${all.slice(0, SQL_HEAD).join("")} … ${all.slice(-SQL_TAIL).join("")}`;
}

function shapeTable(shapes, showsAll) {
  if (!shapes.length) return empty("No statements yet.");
  const row = ({ sql, count: runs, per_second, routes }) => {
    const way = ({ route, reason, meaning, count: n }) =>
      html(
        "li",
        { title: meaning },
        key(route, route === "sluice" ? "Sluice" : route),
        html("code", {}, reason),
        number(percent(n / runs, 0)),
      );
    return html(
      "tr",
      {},
      html("td", {}, html("code", {}, showsAll ? sql : shortened(sql))),
      html("td", { class: "number", "data-unit": "per second" }, rate(per_second)),
      html("td", { class: "number", "data-unit": "in all" }, count(runs)),
      html("td", {}, html("ul", {}, routes.map(way))),
    );
  };
  const head = [
    html("th", {}, "Statement"),
    html("th", { class: "number" }, "Per second"),
    html("th", { class: "number" }, "Runs"),
    html("th", {}, "Route and reason"),
  ];
  const rows = (showsAll ? shapes : shapes.slice(0, FEW_SHAPES)).map(row);
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows));
}
