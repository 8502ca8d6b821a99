// Every view is a plain link or form. This lets the graph change without losing its place, and
// keeps the toolbars true.

import "./actions.js";
import { Viewport } from "./viewport.js";

const RETRY_MS = 2000;

let viewport;
let loading;
let shown = location.search;

function mount() {
  const svg = document.querySelector(".graph");
  viewport = svg && new Viewport(svg);
}

// The server's rendering of `url`, or null if the request failed.
async function fetchPage(url, signal) {
  try {
    const response = await fetch(url, { signal });
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

async function follow(link) {
  const url = new URL(link.getAttribute("href"), location.href);
  loading?.abort();
  const { signal } = (loading = new AbortController());
  document.querySelector(".workspace").setAttribute("aria-busy", "true");
  const main = (await fetchPage(url, signal))?.querySelector("main:has(.graph)");
  if (signal.aborted) return;
  if (!main) return location.assign(url); // let the browser show what went wrong

  const key = link.dataset.hold ?? link.closest("[data-card]").dataset.card;
  const before = viewport.card(key)?.getScreenCTM();
  const { scale } = viewport;
  const byKeyboard = link.matches(":focus-visible");
  document.querySelector("main").replaceWith(main);
  history.pushState(null, "", url);
  shown = location.search;
  mount();
  if (before && viewport.card(key) && !("trace" in link.dataset)) viewport.hold(key, before, scale);
  else viewport.frame();
  const same = main.querySelector(`[data-stay="${CSS.escape(link.dataset.stay)}"]`);
  const next = same ?? viewport.card(key)?.querySelector("a");
  next?.focus({ preventScroll: true, focusVisible: byKeyboard });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay][href^='?']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    follow(link);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select, textarea") || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("#search")?.select();
  } else if (event.key === "Escape") {
    document.querySelector("[data-escape]")?.click();
  }
});

addEventListener("popstate", () => location.search !== shown && location.reload());

// On Back, a browser brings back what was typed last, which is not what this page shows.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.querySelectorAll("form[autocomplete=off]")) form.reset();
});

// A new type is no new name.
document.querySelector("[name=change]")?.addEventListener("change", ({ target }) => {
  const { to } = target.form.elements;
  to.value = "";
  to.ariaInvalid = null;
  to.setAttribute("list", target.value === "retype" ? "types" : "");
  document.querySelector("#to-fault")?.remove();
});

async function awaitRecovery() {
  const response = await fetch(location.href).catch(() => null);
  if (response && response.status < 502) location.reload();
  else setTimeout(awaitRecovery, RETRY_MS);
}

if (document.querySelector("[data-unavailable]")) setTimeout(awaitRecovery, RETRY_MS);

// Replaces each `data-live` element with the server's current rendering, if that has changed.
async function refreshLiveElements() {
  const elements = document.querySelectorAll("[data-live]");
  if (!elements.length) return;
  const page = document.hidden ? null : await fetchPage(location.href);
  for (const element of elements) {
    const current = page?.getElementById(element.id);
    if (current && !current.isEqualNode(element)) element.replaceWith(current);
  }
  setTimeout(refreshLiveElements, RETRY_MS);
}

setTimeout(refreshLiveElements, RETRY_MS);

mount();
viewport?.frame();
