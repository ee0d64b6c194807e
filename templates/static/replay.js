// Has live.js fetch the page again for as long as its replay is running.
setInterval(() => document.querySelector("[data-running]") && document.dispatchEvent(new Event("stale")), 500);
