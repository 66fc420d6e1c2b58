// Swagger UI gives the menu of a parameter no name that a screen reader could say.

const root = document.getElementById("swagger-ui");

function nameMenus() {
  for (const menu of root.querySelectorAll("[data-param-name] select")) {
    menu.ariaLabel = menu.closest("[data-param-name]").dataset.paramName;
  }
}

new MutationObserver(nameMenus).observe(root, { childList: true, subtree: true });
