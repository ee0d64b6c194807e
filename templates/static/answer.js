// An amount that has been typed is added by either Approve button, so the main one says so.
(() => {
  function relabel() {
    const label = document.querySelector("#approve span");
    const adding = [...document.querySelectorAll("#adding input")].some((input) => input.value.trim());
    if (label) label.textContent = adding ? "Approve and add" : "Approve";
  }

  for (const event of ["input", "refreshed", "pageshow"]) addEventListener(event, relabel, true);
})();
