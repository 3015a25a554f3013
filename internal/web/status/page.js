"use strict";
const $ = (selector) => document.querySelector(selector);
const form = $("#probe");

// A proxy may serve the page at /prefix as well as at /prefix/.
const base = location.origin + location.pathname.replace(/\/?$/, "/");
for (const link of document.querySelectorAll("nav a")) link.href = base + link.getAttribute("href");

async function refresh() {
  if (document.hidden) return;
  try {
    const reply = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const live = page.querySelector("#live");
    if (!reply.ok || !live) throw new Error("not the status page");
    $("#stale").hidden = true;
    document.title = page.title;
    // Replacing the page would drop a selection. That is the lesser evil only when the verdict has changed.
    const selection = getSelection();
    const selecting = !selection.isCollapsed && selection.containsNode($("#live"), true);
    const paused = selecting && verdictOf(live) === verdictOf($("#live"));
    $("#paused").hidden = !paused;
    if (!paused) replace(live);
    offerPorts(page.querySelector("#port"));
  } catch {
    $("#stale").hidden = false;
  }
}

// verdictOf leaves out the words, whose figures change all the time.
function verdictOf(live) {
  return [...live.querySelectorAll("#verdict, #ports li, #incidents li")].map((e) => e.className).join();
}

function offerPorts(fresh) {
  const chooser = $("#port");
  if (fresh.innerHTML === chooser.innerHTML) return;
  const chosen = chooser.value;
  chooser.replaceChildren(...fresh.options);
  chooser.value = chosen;
}

// replace keeps the reader's place.
function replace(live) {
  const pairs = () => [...document.querySelectorAll(".pair")];
  const focused = pairs().indexOf(document.activeElement);
  const { scrollLeft, scrollTop } = $("#scroller") ?? {};
  const open = $("#older")?.open;
  $("#live").replaceWith(live);
  $("#older")?.toggleAttribute("open", Boolean(open));
  $("#scroller")?.scrollTo(scrollLeft, scrollTop);
  pairs()[focused]?.focus({ preventScroll: true });
}

function keepFresh() {
  setTimeout(() => refresh().then(keepFresh), 3000);
}
keepFresh();
document.addEventListener("visibilitychange", refresh);

// offerTransports also chooses the test's default transport.
function offerTransports() {
  const offered = form.test.selectedOptions[0].dataset.transports.split(" ");
  for (const option of form.transport.options) option.disabled = !offered.includes(option.value);
  form.transport.value = offered[0];
  offerPort();
}

// Only these transports run between two ports.
function offerPort() {
  $("#port").disabled = !["rc", "uc", "ud"].includes(form.transport.value);
}
offerTransports();
form.test.addEventListener("change", offerTransports);
form.transport.addEventListener("change", offerPort);
for (const id of ["#port", "#options"]) $(id).parentElement.hidden = false;

document.addEventListener("click", (event) => {
  const pair = event.target.closest(".pair")?.dataset;
  if (!pair) return;
  form.target.value = pair.target;
  form.test.value = pair.test;
  offerTransports();
  form.transport.value = pair.transport;
  offerPort();
  $("#port").value = pair.port;
  $("#options").value = pair.options;
  $("#run").focus();
});

function scaled(value, ...units) {
  for (; units.length > 1 && value >= 999.5; units.shift()) value /= 1000;
  return `${Number(value.toPrecision(3))} ${units[0]}`;
}

// figures leaves out what was not measured.
function figures(result) {
  const time = (seconds) => scaled(seconds * 1e6, "µs", "ms", "s");
  const { rtt_seconds: rtt, bandwidth_bytes_per_second: bandwidth, loss_ratio: loss } = result;
  return [
    rtt && ["Median round trip", time(rtt.p50)],
    rtt && ["99th percentile", time(rtt.p99)],
    bandwidth !== undefined && ["Bandwidth", scaled(bandwidth * 8, "bit/s", "kbit/s", "Mbit/s", "Gbit/s")],
    loss !== undefined && ["Loss", `${Number((loss * 100).toPrecision(3))}%`],
    result.peer_device && ["Ports", `${result.device}/${result.port} to ${result.peer_device}/${result.peer_port}`],
    result.remote && ["Address", result.remote],
    result.rds_transport && ["RDS", `over ${result.rds_transport}, TOS ${result.tos ?? 0}`],
  ].filter(Boolean);
}

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function show(state, outcome, list = [], explanation = "") {
  $("#result").hidden = false;
  $("#result").className = state;
  $("#outcome").textContent = outcome;
  $("#figures").replaceChildren(...list.map(([name, value]) => element("div", element("dt", name), element("dd", value))));
  $("#explanation").hidden = !explanation;
  $("#explanation pre").textContent = explanation;
  $("#result").scrollIntoView({ block: "nearest" });
}

// verdict gives a result's class, and its words.
function verdict(result) {
  const probe = `${result.test} over ${result.transport} to ${result.target}`;
  const failed = `${probe} failed: ${result.reason} (${result.side}).`;
  if (result.fabric_fault) return ["failing", `✕ ${failed} That is a fault of the fabric.`, result.advice];
  if (!result.success) return ["untested", `? ${failed} That says nothing about the fabric.`, result.advice];
  if (result.unjudged) return ["untested", `? ${probe} ran, and has no verdict.`, result.unjudged];
  return ["passing", `✓ ${probe} passed.`];
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const query = new URLSearchParams(new FormData(form));
  query.set("format", "json");
  if ($("#port").value && !$("#port").disabled) {
    const [device, port] = $("#port").value.split("/");
    query.set("device", device);
    query.set("port", port);
  }
  for (const word of $("#options").value.split(/[\s&]+/).filter(Boolean)) {
    const [name, ...value] = word.split("=");
    query.append(name, value.length ? value.join("=") : "true");
  }
  $("#run").disabled = true;
  show("waiting", "Running…");
  try {
    const reply = await fetch(`${base}probe?${query}`);
    if (reply.headers.get("Content-Type") !== "application/json") return show("untested", `The probe was not run.\n${await reply.text()}`);
    const result = await reply.json();
    const [state, ...lines] = verdict(result);
    show(state, lines.concat(result.notes ?? []).join("\n"), figures(result), result.explanation);
  } catch (error) {
    show("untested", `The exporter gave no result.\n${error.message}`);
  } finally {
    $("#run").disabled = false;
  }
});
