// Puts the server's HTML into a run, and disturbs as little as it can of what the reader is doing.

import { piecesOf, replacePieces } from "./pieces.js";

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return [...template.content.children];
}

/** Lets htmx and the page's scripts see an element that is new. */
export function activate(element) {
  htmx.process(element);
  htmx.trigger(element, "htmx:load");
}

/** Replaces the region of `run` that has the id of `fresh`, or adds it as the last part. */
export function* put(run, fresh) {
  const old = run.querySelector(`#${CSS.escape(fresh.id)}`);
  if (!old) {
    run.querySelector(".parts").append(fresh);
    activate(fresh);
  } else if (fresh.dataset.part === "message") {
    yield* updateMessage(old, fresh);
  } else if (old.dataset.revision !== fresh.dataset.revision) {
    replace(old, fresh);
  }
}

/** Applies a splice to the open message. False if the run has none: that is text after the end. */
export function* spliceText(run, [position, front, back, html]) {
  const message = run.querySelector(":scope > .parts > [data-part=message][data-status=streaming]");
  if (!message) return false;
  if (front || back) {
    const tail = [...message.dataset.tail]; // the server counts code points
    html[0] = tail.slice(0, front).join("") + html[0] + tail.slice(tail.length - back).join("");
  }
  yield* replacePieces(message.firstElementChild, position, html);
  message.dataset.tail = html.at(-1) ?? "";
  return true;
}

function* updateMessage(old, fresh) {
  const prose = fresh.firstElementChild;
  if (!prose.hasAttribute("data-keep")) yield* updatePieces(old.firstElementChild, [...prose.children]);
  old.lastElementChild.replaceChildren(...fresh.lastElementChild.childNodes);
  old.dataset.status = fresh.dataset.status;
  if (fresh.dataset.tail) old.dataset.tail = fresh.dataset.tail;
  else delete old.dataset.tail;
}

function* updatePieces(prose, pieces) {
  const shown = piecesOf(prose);
  let same = 0;
  while (pieces[same]?.isEqualNode(shown[same] ?? null)) same++;
  yield* replacePieces(prose, same, pieces.slice(same).map((piece) => piece.outerHTML));
}

/** What was unfolded, typed or focused in `old` carries over. */
function replace(old, fresh) {
  const twin = (element) => {
    const kind = element.matches("details[class]") ? `details.${element.classList[0]}` : element.localName;
    const selector = element.name ? `[name="${CSS.escape(element.name)}"]` : kind;
    const index = [...old.querySelectorAll(selector)].indexOf(element);
    const other = fresh.querySelectorAll(selector)[index];
    // A key press meant for one button must never land on a different one.
    return element.matches("button, a") && other?.textContent !== element.textContent ? null : other;
  };
  for (const details of old.querySelectorAll("details[open]")) twin(details)?.setAttribute("open", "");
  for (const field of old.querySelectorAll("textarea, input:not([type]), input[type=text]")) {
    const other = twin(field);
    if (other && field.value !== field.defaultValue) other.value = field.value;
  }
  const hadFocus = old.contains(document.activeElement);
  const isPreserved = document.activeElement.closest("[hx-preserve]");
  const focused = hadFocus && (isPreserved ? document.activeElement : twin(document.activeElement));
  for (const kept of old.querySelectorAll("[hx-preserve]")) {
    fresh.querySelector(`#${CSS.escape(kept.id)}`)?.replaceWith(kept);
  }
  old.replaceWith(fresh);
  activate(fresh);
  if (focused?.isConnected) focused.focus({ preventScroll: true });
  else if (hadFocus) fresh.closest("[tabindex]").focus({ preventScroll: true });
}
