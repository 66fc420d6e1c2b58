// The pieces of a message, kept so that no task's cost grows with the length of the answer.

// Characters of HTML. Later pieces go into groups, which the browser skips while they are out of view.
const GROUP = 3000;
const FEW = 5; // more than this are replaced only when a long block ends

const known = new WeakMap();

export function piecesOf(prose) {
  if (!known.has(prose)) known.set(prose, [...prose.children]); // the server draws no groups
  return known.get(prose);
}

/** Replaces the pieces from `position` on. It takes steps, but the reader sees one change. */
export function* replacePieces(prose, position, html) {
  const parsed = document.createElement("div");
  for (const piece of html) {
    parsed.insertAdjacentHTML("beforeend", piece);
    yield;
  }
  const fresh = [...parsed.children];
  const old = piecesOf(prose).splice(position, Infinity, ...fresh);
  if (old.length && fresh[0]?.matches(".slice.cut")) keepHeight(prose, old[0], fresh.length);
  if (old.length > FEW) return yield* replaceLongBlock(prose, old, fresh);
  for (const piece of fresh) withRoom(prose).append(piece);
  old.forEach(remove); // last, or a group would go with its only piece, and be made again
}

/** A group out of view keeps the height that it had, so none that changes here may stay. */
function* replaceLongBlock(prose, old, fresh) {
  const first = old[0].parentNode;
  const spent = new Set();
  for (const piece of old) {
    if (piece.parentNode === first || piece.parentNode === prose) piece.remove();
    else spent.add(piece.parentNode);
  }
  if (first !== prose) first.replaceWith(...first.children);
  for (const group of spent) group.className = "spent"; // hiding is cheap, and removing is not
  prose.append(...fresh);
  for (const group of spent) {
    yield;
    group.remove();
  }
}

function withRoom(prose) {
  const holder = prose.lastElementChild?.matches(".group") ? prose.lastElementChild : prose;
  if (holder.innerHTML.length < GROUP) return holder;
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
