// The pieces of a message, kept so that no frame's cost grows with the length of the answer.

const GROUP = 20; // later pieces go into groups of this many, which are skipped while out of view

const known = new WeakMap();

export function piecesOf(prose) {
  if (!known.has(prose)) known.set(prose, [...prose.children]); // the server draws no groups
  return known.get(prose);
}

/** Replaces the pieces from `position` on. It yields after each, since there may be hundreds. */
export function* replacePieces(prose, position, html) {
  const pieces = piecesOf(prose);
  const old = pieces.splice(position);
  if (old.length && html[0]?.startsWith('<div class="slice cut"')) keepHeight(prose, old[0], html.length);
  for (const [index, piece] of html.entries()) {
    // Each takes the place of its share of the old ones, so the text stays where it is meanwhile.
    const share = old.splice(0, Math.ceil(old.length / (html.length - index)));
    pieces.push(share.length ? insertBefore(share[0], piece) : append(prose, piece));
    share.forEach(remove);
    yield;
  }
  old.forEach(remove);
}

function insertBefore(next, html) {
  next.insertAdjacentHTML("beforebegin", html);
  return next.previousElementSibling;
}

function append(prose, html) {
  const holder = withRoom(prose);
  holder.insertAdjacentHTML("beforeend", html);
  return holder.lastElementChild;
}

function withRoom(prose) {
  const holder = prose.lastElementChild?.matches(".group") ? prose.lastElementChild : prose;
  if (holder.childElementCount < GROUP) return holder;
  const group = document.createElement("div");
  group.className = "group";
  return prose.appendChild(group);
}

function remove(piece) {
  const holder = piece.parentNode;
  piece.remove();
  if (holder.matches(".group:empty")) holder.remove();
}

/** Slices out of view are not laid out. They share the height of the pieces that they replace. */
function keepHeight(prose, firstReplaced, slices) {
  const height = prose.getBoundingClientRect().bottom - firstReplaced.getBoundingClientRect().top;
  prose.style.setProperty("--slice-height", `${height / slices}px`);
}
