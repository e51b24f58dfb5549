// What every page has: live regions, confirmations and the keyboard.

import { Refusal, ask, poll } from "./live.js";

const PERIOD_MS = 2000;

const dialog = document.getElementById("confirm");

async function fetchPage(address) {
  const response = await ask(address, "text/html");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const role = page.body.dataset.role;
  if (role && role !== document.body.dataset.role) location.reload();
  if (!response.ok && (!role || role === "active")) {
    const cause = (page.querySelector("main .notice:not([hidden])") ?? page.body).textContent.trim();
    throw new Refusal(cause.replace(/\.?$/, "."));
  }
  return page;
}

/** What a control acts on, so that one is never turned into another under the pointer or the focus. */
function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return [node.nodeName, ...["href", "action", "data-confirm"].map((name) => node.getAttribute(name))].join();
}

/** Changes only what differs, so that the focus, a selection and a scroll position stay. */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (identity(old) !== identity(fresh) || old.nodeName === "BUTTON") {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, at) => (olds[at] ? morph(olds[at], child) : old.append(child)));
    for (const child of olds.slice(freshes.length)) child.remove();
  }
}

async function refresh(address, regions) {
  const page = await fetchPage(address);
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (fresh && !dialog.open) morph(region, fresh);
  }
}

function confirmFirst(event) {
  const button = event.submitter;
  if (!button?.dataset.confirm || dialog.returnValue === "yes") return;
  event.preventDefault();
  document.getElementById("question").textContent = button.dataset.confirm;
  dialog.onclose = () => {
    if (dialog.returnValue === "yes") button.form.requestSubmit(button);
    dialog.returnValue = "";
  };
  dialog.showModal();
}

function forgetOutcome() {
  const url = new URL(location.href);
  if (!url.searchParams.has("done")) return;
  for (const name of ["done", "count", "left"]) url.searchParams.delete(name);
  history.replaceState(null, "", url.pathname + url.search);
}

document.addEventListener("submit", confirmFirst);

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input:not([type=checkbox]), textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.querySelector("[data-ticks]")?.addEventListener("change", ({ target }) => {
  for (const box of document.getElementsByName(target.dataset.ticks)) box.checked = target.checked;
});

document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (!document.referrer) return;
  event.preventDefault();
  history.back();
});

forgetOutcome();

const regions = document.querySelectorAll("[data-live]");
if (regions.length) poll(() => refresh(location.href, regions), PERIOD_MS, PERIOD_MS);

for (const region of document.querySelectorAll("[data-source]")) {
  const address = region.dataset.source;
  poll(() => refresh(address, [region]), 0, 2 * PERIOD_MS);
}

const map = document.getElementById("map");
if (map) import("./map.js").then(({ showMap }) => showMap(map));
