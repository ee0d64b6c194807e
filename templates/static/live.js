// Keeps an open page up to date. An element with an id and `data-live` is replaced when the server's copy has another value
// there; ticks, typing, focus and open sections inside it are kept. `data-poll` also refreshes every few seconds.
// A script can put off a replacement by cancelling its `replacing` event, and ask for it later with a `stale` event.
(() => {
  const POLL_MS = 4000;
  const RECONNECT_MS = 5000;
  const REST_FACTOR = 4;
  const { body } = document;
  const offline = document.getElementById("offline");
  let events, reconnection, refreshing, again, leaving;

  function showCount(count) {
    const badge = document.getElementById("pending-count");
    badge.textContent = count.toLocaleString("en");
    badge.hidden = !count;
    document.title = (count ? `(${badge.textContent}) ` : "") + document.title.replace(/^\([\d,]+\) /, "");
  }

  function replace(region, fresh) {
    if (!region.dispatchEvent(new CustomEvent("replacing", { bubbles: true, cancelable: true, detail: fresh }))) return;
    const focused = region.contains(document.activeElement) && document.activeElement.id;
    const before = [...region.querySelectorAll("input[id], textarea[id], details[id]")];
    region.replaceWith(fresh);
    for (const old of before) {
      const twin = document.getElementById(old.id);
      const state = old.matches("details") ? "open" : old.type === "checkbox" ? "checked" : "value";
      if (twin) twin[state] = old[state];
    }
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  async function fetchRegions() {
    const response = await fetch(body.dataset.source || location.href, { headers: { "X-Live-Refresh": "1" } });
    if (!response.ok || response.redirected) return;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (fresh && fresh.dataset.live !== region.dataset.live) replace(region, fresh);
    }
    body.dataset.now = page.body.dataset.now;
    document.dispatchEvent(new Event("refreshed"));
  }

  async function refresh() {
    if (document.hidden || !("source" in body.dataset) || !document.querySelector("[data-live]")) return;
    again = refreshing;
    if (refreshing) return;
    refreshing = true;
    const began = performance.now();
    await fetchRegions().catch(() => (offline.hidden = Boolean(leaving)));
    // The slower the server, the less often it is asked.
    await new Promise((resolve) => setTimeout(resolve, Math.min(REST_FACTOR * (performance.now() - began), POLL_MS)));
    refreshing = false;
    if (again) refresh();
  }

  function listen() {
    events?.close();
    clearTimeout(reconnection);
    events = new EventSource(body.dataset.events + (document.hidden ? "?once" : ""));
    events.onmessage = ({ data }) => {
      offline.hidden = true;
      showCount(Number(data));
      refresh();
    };
    events.addEventListener("signed-out", () => {
      events.close();
      if (leaving) return;
      if (body.dataset.source) location.replace(body.dataset.source);
      else location.reload();
    });
    events.onerror = () => {
      offline.hidden = document.hidden || Boolean(leaving);
      // The browser gives up for good on an error page, such as a proxy's while the server restarts.
      if (events.readyState === EventSource.CLOSED) reconnection = setTimeout(listen, RECONNECT_MS);
    };
  }

  // A form that is on its way may itself end the session, and a second tap must not send it twice.
  document.addEventListener("submit", (event) => {
    if (leaving) event.preventDefault();
    leaving = setTimeout(() => (leaving = null), RECONNECT_MS);
  });
  document.addEventListener("stale", refresh);
  document.addEventListener("visibilitychange", listen);
  addEventListener("pagehide", () => events.close());
  addEventListener("pageshow", () => {
    leaving = null;
    listen();
  });
  setInterval(() => document.querySelector("[data-poll]") && refresh(), POLL_MS);

  // Back and Reload then fetch the page afresh, where they would offer to send its form again.
  if ("posted" in body.dataset) history.replaceState(null, "", body.dataset.source);
})();
