// The server renders every page. This asks for it again each second, and changes only what differs.
"use strict";

if (location.hash.startsWith("#token=")) {
  localStorage.setItem("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", "/");
}

// What the reader has done to an element: the server knows nothing of it.
const OWN = ["open", "aria-busy"];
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

async function refresh() {
  const number = ++asked;
  let trouble = "";
  try {
    const reply = await fetch(location.pathname, { headers: { "If-None-Match": shown } });
    const text = await reply.text();
    if (number !== asked) return;
    if (reply.status === 401) trouble = "open the new link from git loop serve";
    else if (reply.headers.has("ETag")) show(reply, text);
    else trouble = "the server has a fault: see its output";
  } catch {
    trouble = "not connected: run git loop serve";
  }
  document.body.classList.toggle("lost", Boolean(trouble));
  const pulse = document.getElementById("pulse");
  if (pulse.textContent !== (trouble || "live")) pulse.textContent = trouble || "live";
}

const answers = () => [...document.querySelectorAll(".ask form")];

function show(reply, text) {
  if (reply.status === 304) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement;
  const places = new Map(answers().map((form) => [form, form.getBoundingClientRect().top]));
  shown = reply.headers.get("ETag");
  for (const part of document.querySelectorAll("[data-live]")) morph(part, page.getElementById(key(part)));
  const heir = focused.isConnected ? focused : document.querySelector("main");
  if (focused !== document.activeElement) heir.focus({ preventScroll: true });
  document.title = page.title;
  // A click that was meant for one change must not answer another that has just taken its place.
  for (const form of answers()) {
    if (places.get(form) === form.getBoundingClientRect().top || form.hasAttribute("aria-busy")) continue;
    form.setAttribute("aria-busy", "true");
    setTimeout(() => form.removeAttribute("aria-busy"), 1200);
  }
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, document.hidden ? 10000 : 1000);
}

const DONE = {
  "/run": "The run has started.", "/halt": "Halted. The work is kept.", "/pause": "Paused. What is running finishes.",
  "/resume": "Resumed.", "/approve": "Approved.", "/reject": "It will not land as it is.", "/replan": "The run has its new plan.",
  "/rework": "Reopened.", "/approval": "Changed. Tasks that need no approval now go on to land.",
};
let fading;

function tell(text, isError) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  notice.className = isError ? "error" : "";
  clearTimeout(fading);
  fading = setTimeout(() => notice.replaceChildren(), isError ? 20000 : 4000);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const route = form.dataset.post;
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  try {
    const reply = await fetch(route, {
      method: "POST",
      headers: { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" },
      body: JSON.stringify(Object.fromEntries(new FormData(form))),
    });
    const { error, data } = await reply.json();
    const rests = !error && ["stopped", "halted", "failed"].includes(data.state) && route !== "/halt";
    tell(error ? error.message : DONE[route] + (rests ? " The run goes on when you resume it." : ""), error);
    if (!error) form.reset();
  } catch {
    tell("The server did not answer. Run git loop serve.", true);
  }
  await refresh();
  form.removeAttribute("aria-busy");
});

document.addEventListener("keydown", (event) => event.key === "Escape" && tell(""));
document.addEventListener("visibilitychange", refresh);
setTimeout(keepFresh, 300);
