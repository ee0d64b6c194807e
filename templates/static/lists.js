// Working through a list by keyboard, and choosing cards to deny. No key approves or denies anything.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const boxes = () => all("[name=card]");
  const row = () => document.activeElement.closest(".rows .row");

  function move(step) {
    const links = all(".row-link");
    const at = links.findIndex((link) => row()?.contains(link));
    links[at < 0 ? 0 : at + step]?.focus();
  }

  function showChosen() {
    const button = document.getElementById("deny-chosen");
    if (!button) return;
    const chosen = boxes().filter((box) => box.checked).length;
    button.textContent = `Deny ${chosen} ${chosen === 1 ? "card" : "cards"}`;
    const everyCard = document.getElementById("pick-all");
    if (!everyCard) return;
    everyCard.checked = chosen === boxes().length;
    everyCard.indeterminate = chosen > 0 && !everyCard.checked;
  }

  const KEYS = {
    j: () => move(1),
    k: () => move(-1),
    x: () => row()?.querySelector("[name=card]")?.click(),
    d: () => document.getElementById("comment")?.focus(),
    "/": () => document.getElementById("q")?.focus(),
  };

  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
    if (typing && event.key === "Escape") event.target.blur();
    // In a form, Enter on a tick box would press Deny.
    if (event.key === "Enter" && event.target.matches("[type=checkbox]")) event.preventDefault();
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  document.addEventListener("change", ({ target }) => {
    if (target.id === "pick-all") boxes().forEach((box) => (box.checked = target.checked));
    showChosen();
  });
  document.addEventListener("refreshed", showChosen);
  addEventListener("pageshow", showChosen);
})();
