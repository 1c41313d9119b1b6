// @ts-check
// Keeps a page current by fetching it again and replacing the sections that changed. Pages work without it.

const INTERVAL_MS = 2000;
const FOCUSABLE = "a, button, [tabindex]";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const toggle = /** @type {HTMLButtonElement} */ (document.querySelector("#refresh"));
let paused = false;

/** @param {"Live" | "Paused" | "Offline"} state */
function show(state) {
  toggle.textContent = state;
  toggle.className = state.toLowerCase();
}

/**
 * Whether somebody is typing in a section, or has selected text in it.
 * @param {Element} section
 */
function isInUse(section) {
  const selection = getSelection();
  const isSelected = selection?.type === "Range" && selection.containsNode(section, true);
  return isSelected || section.querySelector("input:focus, select:focus") !== null;
}

/**
 * Keeps the keyboard's place, and how far a wide table is scrolled.
 * @param {Element} stale
 * @param {Element} fresh
 */
function replace(stale, fresh) {
  const focused = [...stale.querySelectorAll(FOCUSABLE)].findIndex((element) => element === document.activeElement);
  const scrolled = stale.querySelector(".sheet")?.scrollLeft;
  stale.replaceWith(fresh);
  fresh.querySelector(".sheet")?.scrollTo({ left: scrolled });
  /** @type {HTMLElement | undefined} */ (fresh.querySelectorAll(FOCUSABLE)[focused])?.focus({ preventScroll: true });
}

/** @param {Element[]} sections */
function update(sections) {
  for (const stale of [...main.children]) {
    if (!sections.some((fresh) => fresh.id === stale.id)) stale.remove();
  }
  sections.forEach((fresh, position) => {
    const stale = document.getElementById(fresh.id);
    if (!stale) main.insertBefore(fresh, main.children[position] ?? null);
    else if (!stale.isEqualNode(fresh) && !isInUse(stale)) replace(stale, fresh);
  });
}

async function refresh() {
  const reply = await fetch(location.href);
  if (reply.redirected) return location.assign(reply.url);
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!paused) update([...page.querySelectorAll("main > *")]);
}

toggle.hidden = false;
toggle.addEventListener("click", () => {
  paused = !paused;
  show(paused ? "Paused" : "Live");
});

document.addEventListener("submit", (event) => {
  const question = /** @type {HTMLFormElement} */ (event.target).dataset.question;
  if (question && !confirm(question)) event.preventDefault();
});

show("Live");
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (paused || document.hidden) continue;
  const isReachable = await refresh().then(() => true, () => false);
  if (!paused) show(isReachable ? "Live" : "Offline");
}

export {};
