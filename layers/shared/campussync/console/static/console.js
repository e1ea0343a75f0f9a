// Shortcuts, live updates and small conveniences. Every page and form works without them.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// "/" goes to the search box, and "g" then a letter to a page.
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox], [type=radio])");
  if (isTyping && event.key === "Escape") one("main").focus({ preventScroll: true });
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const wasGoing = document.body.classList.contains("going");
  document.body.classList.toggle("going", event.key === "g");
  if (wasGoing) all("[data-key]").find((link) => link.dataset.key === event.key)?.click();
  if (event.key === "/") {
    event.preventDefault();
    one("#search").focus();
    one("#search").select();
  }
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "copied";
  setTimeout(() => (target.textContent = "copy"), 1500);
});

document.addEventListener("change", ({ target }) => {
  const group = target.closest("tbody");
  if (!group || !one("#ticked")) return;
  const [whole, ...boxes] = all("input", group);
  if (target === whole) boxes.forEach((box) => (box.checked = whole.checked));
  whole.checked = boxes.every((box) => box.checked);
  one("#ticked").value = `${all("[name=ids]:checked").length} of ${all("[name=ids]").length} ticked`;
});

// A second click must not start a second run.
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});

// A browser puts old ticks back by their position, which may now be another record's. So a page is never restored.
all("form").forEach((form) => (form.autocomplete = "off"));
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Showing or hiding student data loads the page again. What was typed or ticked is put back by name and value.
const KEPT = "kept form";
const entries = () => all("main form input:not([type=hidden], [type=file])");
const isTick = (input) => input.matches("[type=checkbox], [type=radio]");
const nameOf = (input) => JSON.stringify([one("[name=id]", input.form)?.value, input.name, isTick(input) && input.value]);
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-keeps-form]")) return;
  const typed = entries().filter((input) => input.name).map((input) => [nameOf(input), isTick(input) ? input.checked : input.value]);
  sessionStorage.setItem(KEPT, JSON.stringify(typed));
});
const kept = new Map(JSON.parse(sessionStorage.getItem(KEPT)) ?? []);
sessionStorage.removeItem(KEPT);
for (const input of entries().filter((each) => kept.get(nameOf(each)))) {
  input[isTick(input) ? "checked" : "value"] = kept.get(nameOf(input));
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

function labelCells(part) {
  for (const row of all("table:has(thead) :is(tbody, tfoot) tr", part)) {
    const headings = row.closest("table").tHead.rows[0].cells;
    if (row.cells.length === headings.length) [...row.cells].forEach((cell, n) => (cell.dataset.label = headings[n].textContent));
  }
}
labelCells(document);

// Replaces the live part of a page, keeping what is unfolded and where the keyboard is.
function replaceLive(old, fresh) {
  const identify = (control) => control.getAttribute("href") ?? control.parentElement.id + control.parentElement.textContent;
  const twins = (part, control) => all("a, button, summary", part).filter((each) => identify(each) === identify(control));
  const focused = old.contains(document.activeElement) && document.activeElement;
  const place = focused && twins(old, focused).indexOf(focused);
  for (const fold of all("details", old)) one(`#${fold.id}`, fresh)?.toggleAttribute("open", fold.open);
  const scrolled = all(".card", old).map((card) => card.scrollLeft);
  labelCells(fresh);
  old.replaceWith(fresh);
  all(".card", fresh).forEach((card, n) => (card.scrollLeft = scrolled[n] ?? 0));
  if (focused) (twins(fresh, focused)[place] ?? one("main")).focus({ preventScroll: true });
  if (!fresh.dataset.every) one("[data-while-live]")?.remove();
}

let readAt = new Date();
let timer = null;

async function refresh() {
  let cause = "The console has stopped, or was started again with a new link.";
  try {
    const reply = await fetch(location.href);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    cause = one("#failure", page)?.textContent ?? cause;
    if (!reply.ok) throw new Error(cause);
    cause = "It does not refresh while you have text selected.";
    if (getSelection().containsNode(one("#live"), true) && !getSelection().isCollapsed) throw new Error(cause);
    // The page's buttons were drawn for another state.
    if (one("#live").dataset.state !== one("#live", page).dataset.state) return location.reload();
    replaceLive(one("#live"), one("#live", page));
    document.title = page.title;
    readAt = new Date();
    one("#stale").hidden = true;
  } catch {
    one("#stale").textContent = `This page is as it was at ${readAt.toLocaleTimeString()}. ${cause}`;
    one("#stale").hidden = false;
  }
}

// A hidden tab asks nothing of the stack, and catches up as soon as it is seen.
function keepFresh(seconds = one("#live")?.dataset.every) {
  clearTimeout(timer);
  if (!one("#live[data-every]") || document.hidden) return;
  timer = setTimeout(() => refresh().then(() => keepFresh()), seconds * 1000);
}
document.addEventListener("visibilitychange", () => keepFresh(0));
keepFresh();
