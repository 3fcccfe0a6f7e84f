// The server renders every page. This asks for it again each second, and changes only what differs.
"use strict";

if (location.hash.startsWith("#token=")) {
  localStorage.setItem("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", "/");
}

// What the reader has done to an element: the server knows nothing of it.
const OWN = ["open", "aria-busy"];
const TIMEOUT = 5000; // for a page, in milliseconds
const SETTLING = 1200; // how long a control ignores clicks once it has changed
const key = (node) => node.getAttribute?.("id") ?? "";

// Elements stay, so focus, typed text and scroll positions do too.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (getSelection().isCollapsed || !getSelection().containsNode(old, true)) old.nodeValue = fresh.nodeValue;
    else shown = ""; // it is being copied; ask again
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (OWN.includes(name) || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const unused = Map.groupBy(old.childNodes, (node) => node.nodeName + key(node));
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = unused.get(node.nodeName + key(node))?.shift();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else old.insertBefore(node, place);
  }
}

let shown = "";
let asked = 0;
// The ledger may be summed up only after its page has opened.
let sought = document.getElementById(location.hash.slice(1)) ? "" : location.hash.slice(1);
const refused = new Set(); // forms whose user has been told that the state has changed

async function refresh() {
  const number = ++asked;
  let trouble = "";
  try {
    const reply = await fetch(location.pathname + location.search, {
      headers: { "If-None-Match": shown },
      signal: AbortSignal.timeout(TIMEOUT),
    });
    const text = await reply.text();
    if (number !== asked) return;
    if (reply.redirected) history.replaceState(null, "", reply.url);
    if (reply.status === 401) trouble = "open the new link from git loop serve";
    else if (reply.headers.has("ETag")) show(reply, text);
    else trouble = "the server has a fault: see its output";
  } catch (error) {
    trouble = error.name === "TimeoutError" ? "the server doesn't answer" : "not connected: run git loop serve";
  }
  document.body.classList.toggle("lost", Boolean(trouble));
  const pulse = document.getElementById("pulse");
  if (pulse.textContent !== (trouble || "live")) pulse.textContent = trouble || "live";
}

const controls = () => [...document.querySelectorAll("form[data-post]")];
const waits = new WeakMap(); // how many reasons each form has to ignore a click

async function busyDuring(form, promise) {
  waits.set(form, (waits.get(form) ?? 0) + 1);
  form.setAttribute("aria-busy", "true");
  await promise;
  waits.set(form, waits.get(form) - 1);
  if (!waits.get(form)) form.removeAttribute("aria-busy");
}

// What a click there would do. For an answer to a change, the place counts too, since another may have taken it.
function meaning(form) {
  const place = form.closest(".ask") ? form.getBoundingClientRect().top : "";
  return `${form.dataset.post} ${form.elements.seen?.value} ${place}`;
}

function show(reply, text) {
  if (reply.status === 304) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement;
  const meant = new Map(controls().map((form) => [form, meaning(form)]));
  // A note that is being typed is about the state that its writer saw.
  const typed = controls().filter((form) => form.elements.seen && form.querySelector("input:not([type])")?.value);
  const pinned = typed.filter((form) => !refused.delete(form));
  const stamps = new Map(controls().map((form) => [key(form), form.elements.seen?.value]));
  shown = reply.headers.get("ETag");
  for (const part of document.querySelectorAll("[data-live]")) morph(part, page.getElementById(key(part)));
  // While selected text stays as it was, the page doesn't show all that a new stamp stands for.
  for (const form of shown ? pinned : controls()) {
    if (stamps.get(key(form))) form.elements.seen.value = stamps.get(key(form));
  }
  const heir = focused.isConnected ? focused : document.querySelector("main");
  if (focused !== document.activeElement) heir.focus({ preventScroll: true });
  document.title = page.title;
  for (const form of controls()) {
    if (meant.get(form) !== meaning(form)) busyDuring(form, new Promise((done) => setTimeout(done, SETTLING)));
  }
  if (sought && document.getElementById(sought)) location.replace(`#${sought}`);
  if (document.getElementById(sought)) sought = "";
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, document.hidden ? 10000 : 1000);
}

const DONE = {
  "/run": "The run has started.",
  "/halt": "Halted. The work is kept.",
  "/pause": "Paused. What is running finishes.",
  "/resume": "Resumed.",
  "/approve": "Approved. It lands once its checks have passed on the target as it is now.",
  "/reject": "Sent back. Its worker gets your note, and tries again.",
  "/replan": "The run has its new plan.",
  "/rework": "Reopened. Its worker tries again.",
  "/approval": "Changed. Tasks that need no approval now go on to land.",
};

function outcome(route, { state }) {
  if (state === "declined") return "Declined. Its branch is kept, and your note is in its verdict.";
  const rests = ["stopped", "halted", "failed", "paused"].includes(state) && !["/halt", "/pause"].includes(route);
  return DONE[route] + (rests ? " But first resume the run." : "");
}

let fading;

function tell(text, isError) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  notice.className = isError ? "error" : "";
  clearTimeout(fading);
  fading = setTimeout(() => notice.replaceChildren(), isError ? 20000 : 8000);
}

async function send(form) {
  const route = form.dataset.post;
  try {
    const reply = await fetch(route, {
      method: "POST",
      headers: { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" },
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    const { error, data } = await reply.json();
    tell(error ? error.message : outcome(route, data), error);
    if (error) refused.add(form);
    else form.reset();
  } catch {
    tell("The server did not answer. Run git loop serve.", true);
  }
  shown = "";
  await refresh();
  refused.delete(form);
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.id === "search") return location.assign(`/landings?${new URLSearchParams(new FormData(form))}`);
  if (form.hasAttribute("aria-busy") || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  busyDuring(form, send(form));
});

document.addEventListener("keydown", (event) => event.key === "Escape" && tell(""));
document.addEventListener("visibilitychange", refresh);
setTimeout(keepFresh, 300);
