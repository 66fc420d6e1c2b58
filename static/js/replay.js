// The buttons beside the replay's slider. The server draws each position.

const controls = document.getElementById("replay");
const slider = controls.querySelector("input");

for (const button of controls.querySelectorAll("[data-step]")) {
  button.addEventListener("click", () => {
    slider.stepUp(Number(button.dataset.step));
    slider.dispatchEvent(new Event("input"));
  });
}
