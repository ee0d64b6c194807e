// Buttons that copy. Browsers offer the clipboard only over HTTPS and on loopback, so elsewhere they stay hidden.
(() => {
  if (!navigator.clipboard) return;
  const reveal = () => document.querySelectorAll("[data-copy]").forEach((button) => (button.hidden = false));
  document.addEventListener("refreshed", reveal);
  document.addEventListener("click", async ({ target }) => {
    if (!target.dataset.copy) return;
    await navigator.clipboard.writeText(document.getElementById(target.dataset.copy).textContent);
    target.textContent = "Copied";
  });
  reveal();
})();
