// @ts-check
// Keeps a page current, sends its buttons, and spells its times in this browser's zone. Pages work without it.

const INTERVAL_MS = 2000;
/** Of output that is followed, older characters than these leave the page. */
const MAX_OUTPUT = 2_000_000;
const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TICK_STEPS = [1 / 12, 1 / 4, 1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080, 43_200, 259_200].map((minutes) => minutes * MINUTE);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const refusal = /** @type {HTMLElement} */ (document.querySelector("#refusal"));
const toggle = /** @type {HTMLButtonElement | null} */ (document.querySelector("#refresh"));
let paused = false;
let refreshes = 0;

/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, options);
const clock = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const inFull = format({ dateStyle: "medium", timeStyle: "long" });
const inBrief = format({ month: "short", day: "numeric", ...clock, timeZoneName: "short" });
const [days, minutes, seconds] = [format({ month: "short", day: "numeric" }), format(clock), format({ ...clock, second: "2-digit" })];

/**
 * @param {ParentNode} root
 * @param {string} selector
 */
const all = (root, selector) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/**
 * Marks round times of this zone under a chart.
 * @param {HTMLElement} figure
 */
function drawTicks(figure) {
  const [from, to] = [Number(figure.dataset.from), Number(figure.dataset.to)];
  const step = TICK_STEPS.find((step) => (to - from) / step <= 5) ?? to - from;
  /** @param {number} at */
  const offset = (at) => new Date(at).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let local = Math.ceil((from - offset(from)) / step) * step; local + offset(local) <= to; local += step) {
    const at = local + offset(local + offset(local));
    const tick = document.createElement("span");
    tick.style.left = `${((at - from) * 100) / (to - from)}%`;
    tick.textContent = (local % DAY === 0 ? days : step < MINUTE ? seconds : minutes).format(at);
    ticks.push(tick);
  }
  figure.querySelector(".ticks")?.replaceChildren(...ticks);
}

/** @param {ParentNode} root */
function localise(root) {
  for (const time of all(root, "time[data-at]")) {
    const at = new Date(Number(time.dataset.at));
    if (Number.isNaN(at.getTime())) continue;
    time.title = inFull.format(at);
    if (time.dataset.form === "absolute") time.textContent = inBrief.format(at);
  }
  all(root, "figure[data-from]").forEach(drawTicks);
}

/**
 * What makes a node the same thing after a refresh. A row or a button is known by what it stands for, never by its place.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id || (node.getAttribute("data-key") ?? node.getAttribute("name") ?? "")}`;
}

/**
 * Makes `stale` like `fresh`, and keeps every node that is in both.
 * @param {Node} stale
 * @param {Node} fresh
 */
function morph(stale, fresh) {
  if (stale instanceof HTMLElement && stale.dataset.seen) return appendOutput(stale, /** @type {HTMLElement} */ (fresh));
  if (stale.isEqualNode(fresh)) return;
  if (!(stale instanceof Element && fresh instanceof Element)) return void (stale.nodeValue = fresh.nodeValue);
  for (const name of stale.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && stale !== document.activeElement) stale.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (stale.getAttribute(name) !== value) stale.setAttribute(name, value);
  }
  const known = Map.groupBy(stale.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const same = known.get(identity(child))?.shift();
    if (same && !isSelectedSection(same)) morph(same, child);
    return same ?? child;
  });
  for (const gone of [...known.values()].flat()) gone.remove();
  let next = stale.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else stale.insertBefore(child, next);
  }
}

/** @param {Node} node */
function isSelectedSection(node) {
  const selection = getSelection();
  return node.parentNode === main && selection?.type === "Range" && !document.activeElement?.matches("input") && selection.containsNode(node, true);
}

/**
 * The last child is the line that was not whole yet. Whoever is at the end stays there.
 * @param {HTMLElement} output
 * @param {HTMLElement} more
 */
function appendOutput(output, more) {
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 8;
  output.lastElementChild?.remove();
  if (!more.firstChild?.hasChildNodes()) more.firstChild?.remove();
  output.append(...more.childNodes);
  output.dataset.seen = more.dataset.seen;
  while (isAtEnd && output.textContent.length > MAX_OUTPUT) output.firstChild?.remove();
  if (isAtEnd) output.scrollTop = output.scrollHeight;
}

/** @param {Response} reply */
async function parse(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

async function refresh() {
  const [address, turn] = [new URL(location.href), ++refreshes];
  for (const output of all(main, "[data-seen]")) address.searchParams.set("seen", String(output.dataset.seen));
  const reply = await fetch(address);
  if (reply.redirected) return location.assign(reply.url);
  if (!reply.ok) throw new Error(reply.statusText);
  const page = await parse(reply);
  if (turn !== refreshes) return;
  localise(page);
  // A page that has become costly says so by having no such button.
  if (toggle && !page.querySelector("#refresh") && !paused) toggle.click();
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const around = /** @type {(HTMLElement | null)[]} */ ([focused, focused.closest("tr"), focused.closest("section"), main]);
  morph(main, /** @type {HTMLElement} */ (page.querySelector("main")));
  // If the thing has gone, the keyboard must not land on another's button.
  const nearest = around.find((element) => element?.isConnected);
  if (!nearest || nearest === document.activeElement) return;
  if (nearest !== focused) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const reply = await fetch(form.action, { method: "POST", body: new URLSearchParams(/** @type {any} */ (new FormData(form))) });
  if (!reply.ok) return (await parse(reply)).querySelector("main .trouble")?.textContent ?? reply.statusText;
  if ("leadsAway" in form.dataset) return void location.assign(reply.url);
  form.reset();
  await refresh();
}

/** @param {"Live" | "Paused" | "Offline"} state */
function show(state) {
  if (!toggle) return;
  toggle.textContent = state;
  toggle.className = state.toLowerCase();
  toggle.hidden = false;
}

main.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.dataset.question && !confirm(form.dataset.question)) return;
  refusal.textContent = "";
  const cause = await send(form).catch(() => "the server did not answer");
  if (cause) refusal.textContent = `${form.querySelector("button")?.textContent}: ${cause}`;
});
refusal.addEventListener("click", () => (refusal.textContent = ""));

// What a chart shows at the moment under the pointer.
main.addEventListener("pointermove", (event) => {
  const plot = /** @type {Element} */ (event.target).closest("[data-readings] .plot");
  const figure = plot?.parentElement;
  const reading = /** @type {HTMLElement} */ (document.querySelector("#reading"));
  reading.hidden = !figure;
  if (!plot || !figure) return;
  const [box, from, to] = [plot.getBoundingClientRect(), Number(figure.dataset.from), Number(figure.dataset.to)];
  const at = from + ((to - from) * (event.clientX - box.left)) / box.width;
  const steps = String(figure.dataset.readings).split(";").map((step) => step.split("="));
  reading.textContent = `${inBrief.format(at)}: ${steps.findLast(([start, text]) => text && Number(start) <= at)?.[1] ?? "nothing"}`;
  reading.style.translate = `min(${event.clientX + 12}px, 100vw - 100% - 20px) ${event.clientY + 16}px`;
});

// After Back, a browser would show what was typed last, which is not what the page has applied.
addEventListener("pageshow", (event) => {
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (event.persisted || load?.type === "back_forward") setTimeout(() => [...document.forms].forEach((form) => form.reset()));
});

toggle?.addEventListener("click", () => {
  paused = !paused;
  refreshes += 1;
  show(paused ? "Paused" : "Live");
});

localise(document);
for (const output of all(main, "[data-seen]")) output.scrollTop = output.scrollHeight;
show("Live");
while (toggle) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (paused || document.hidden) continue;
  const isReachable = await refresh().then(() => true, () => false);
  if (!paused) show(isReachable ? "Live" : "Offline");
}

export {};
