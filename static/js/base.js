// What every page has: local times, copy buttons, menus, and a word when a request fails.

import { showTimes } from "./times.js";

const toast = document.getElementById("toast");
let toastTimer;

function say(text, seconds = 8) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), seconds * 1000);
}

showTimes(document.body);
document.addEventListener("htmx:load", (event) => showTimes(event.target));

document.addEventListener("htmx:sendError", () => say(toast.dataset.unreachable));
document.addEventListener("htmx:responseError", ({ detail }) => {
  if (detail.shouldSwap) return;
  const isRefusal = detail.xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  say(isRefusal ? detail.xhr.responseText : toast.dataset.failed);
});

// data-copy holds a selector, or is empty for the <pre> beside the button.
async function copy(button) {
  const selector = button.dataset.copy;
  const source = selector ? document.querySelector(selector) : button.parentNode.querySelector("pre");
  source.classList.add("copying"); // innerText leaves out what the browser has not laid out
  const text = source.value ?? (selector ? source.innerText : source.textContent);
  source.classList.remove("copying");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
    say(toast.dataset.copied, 1.5);
  } else {
    getSelection().selectAllChildren(source); // a site on plain HTTP has no clipboard
  }
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}

document.addEventListener("click", ({ target }) => {
  closeMenus(target);
  const button = target.closest("[data-copy]");
  if (button) copy(button);
});

document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape") return;
  target.closest("details.menu")?.querySelector("summary").focus();
  closeMenus(null);
});
