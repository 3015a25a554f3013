"use strict";
const $ = (selector) => document.querySelector(selector);

// A proxy may serve the page at /prefix as well as at /prefix/.
const base = location.origin + location.pathname.replace(/\/?$/, "/");
for (const link of document.querySelectorAll("nav a")) link.href = base + link.getAttribute("href");

async function refresh() {
  if (document.hidden) return;
  try {
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const live = page.querySelector("#live");
    if (!reply.ok || !live) throw new Error("not the fleet page");
    $("#stale").hidden = true;
    document.title = page.title;
    // Replacing the page would drop a selection. That is the lesser evil only when the verdict has changed.
    const sentence = (root) => root.querySelector("#verdict h2").textContent;
    const selection = getSelection();
    if (!selection.isCollapsed && selection.containsNode($("#live"), true) && sentence(live) === sentence(document)) return;
    for (const open of document.querySelectorAll("details[open]")) live.querySelector("#" + open.id)?.setAttribute("open", "");
    const focused = $("#live a:focus")?.getAttribute("href");
    $("#live").replaceWith(live);
    if (focused) $(`#live a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  } catch {
    $("#stale").hidden = false;
  }
}

function keepFresh() {
  setTimeout(() => refresh().then(keepFresh), 5000);
}
keepFresh();
document.addEventListener("visibilitychange", refresh);
