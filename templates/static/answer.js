// The form on a card's page.
(() => {
  // An amount that has been typed is added by either Approve button, so the main one says so.
  function relabel() {
    const label = document.querySelector("#approve span");
    const adding = [...document.querySelectorAll("#adding input")].some((input) => input.value.trim());
    const dollars = document.querySelector("#approve[data-names-amount]") && document.querySelector("#add_usd").value.trim();
    const words = dollars ? `Add $${dollars.replace(/^\$/, "")}` : "Approve and add";
    if (label) label.textContent = adding ? words : label.parentElement.dataset.label || "Approve";
  }

  for (const event of ["input", "refreshed", "pageshow"]) addEventListener(event, relabel, true);

  // In a form, Enter on a tick box would press the first button.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("[type=checkbox]")) event.preventDefault();
  });

  // A comment is kept for this tab until it has been sent, so that it outlasts signing in again.
  const draft = `comment ${document.body.dataset.source.split("?")[0]}`;
  const comment = () => document.getElementById("comment");
  const outcome = () => document.getElementById("outcome");
  if (!outcome().hidden) sessionStorage.removeItem(draft);
  else if (comment()) comment().value ||= sessionStorage.getItem(draft) ?? "";
  document.addEventListener("input", ({ target }) => target === comment() && sessionStorage.setItem(draft, target.value));

  // A live refresh leaves out the arguments, which someone else's edit has just changed.
  document.addEventListener("replacing", ({ target, detail: fresh }) => {
    if ("edited" in fresh.dataset && !("edited" in target.dataset) && !isSending) location.reload();
  });

  // When the card ends while someone is answering it, the outcome comes into view, with what they had typed.
  let isSending = false;
  document.addEventListener("submit", () => (isSending = true));
  document.addEventListener("replacing", ({ target, detail: fresh }) => {
    if (target.id !== "answer" || !fresh.hidden || isSending) return;
    const unsent = document.getElementById("unsent");
    unsent.querySelector("blockquote").textContent = comment()?.value ?? "";
    unsent.hidden = !comment()?.value.trim();
    document.addEventListener("refreshed", () => scrollTo(0, 0), { once: true });
  });
})();
