// Enter sends a field marked data-enter-sends. Unlike a module, this runs before the field is shown.

document.addEventListener("keydown", (event) => {
  const IME_KEY_CODE = 229; // Safari ends a composition before it sends the confirming key
  const field = event.target;
  const isComposing = event.isComposing || event.keyCode === IME_KEY_CODE;
  if (event.key !== "Enter" || event.shiftKey || isComposing) return;
  if (!field.matches("[data-enter-sends]")) return;
  event.preventDefault();
  if (!field.value.trim()) return;
  const send = () => field.form.requestSubmit();
  if (document.readyState === "complete") send();
  else addEventListener("load", send); // by then htmx and the modules have the form
});
