// Every page works without this. It keeps pages current, and checks a form as it is filled in,
// both by asking the server for the page again and taking over its regions marked data-live.

const regions = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(regions(document).map((region) => [region.id, region.innerHTML]));
const main = document.querySelector("main");

async function fetchPage(url, options) {
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    offline.hidden = true;
    // The page of a pipeline with errors is a whole one too.
    return { page, ok: response.ok || (!options && response.status === 409) };
  } catch (error) {
    if (error.name !== "AbortError") offline.hidden = false;
    return {};
  }
}

// What the reader has opened, ticked, scrolled to or focused stays so.
function replace(region, html) {
  const focused = region.contains(document.activeElement) && document.activeElement;
  const owner = focused && focused.closest("[id]");
  const before = [...region.querySelectorAll("[id]")].map(
    ({ id, open, checked, scrollTop, scrollLeft }) => ({ id, open, checked, scrollTop, scrollLeft }),
  );
  region.innerHTML = html;
  for (const { id, open, checked, scrollTop, scrollLeft } of before) {
    const element = document.getElementById(id);
    if (element && open !== undefined) element.open = open;
    if (element?.name === "run") element.checked = checked;
    element?.scrollTo(scrollLeft, scrollTop);
  }
  const same = owner && document.getElementById(owner.id);
  (owner === focused ? same : same?.querySelector(focused.localName))?.focus?.({ preventScroll: true });
}

function adopt(page) {
  for (const fresh of regions(page)) {
    const region = document.getElementById(fresh.id);
    if (!region) continue;
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(region, true);
    if (served.get(fresh.id) !== fresh.innerHTML && !isSelected) {
      served.set(fresh.id, fresh.innerHTML);
      replace(region, fresh.innerHTML);
    }
  }
}

async function keepCurrent() {
  while (Number(main.dataset.refresh)) {
    await new Promise((resolve) => setTimeout(resolve, main.dataset.refresh * 1000));
    if (document.hidden) continue;
    const { page, ok } = await fetchPage(location.href);
    document.getElementById("offline").hidden = Boolean(ok);
    if (!ok) continue;
    // A retry may have brought other steps.
    if (String(regions(page).map(({ id }) => id)) !== String([...served.keys()])) {
      return location.reload();
    }
    main.dataset.refresh = page.querySelector("main").dataset.refresh;
    adopt(page);
  }
}

// Work that ends at once shows nothing, so that the page does not flicker.
function showBusy(text) {
  const busy = document.getElementById("busy");
  clearTimeout(showBusy.timer);
  main.ariaBusy = Boolean(text);
  if (text) showBusy.timer = setTimeout(() => (busy.textContent = text), 200);
  else busy.textContent = "";
}

function showFirstError() {
  const error = [...document.querySelectorAll(".error:not(:empty)")].find((each) => !each.closest("[hidden]"));
  const folded = error?.closest("details");
  if (folded) folded.open = true;
  (error?.parentElement ?? document.querySelector("#verdict .notice"))?.scrollIntoView({ block: "center" });
  error?.parentElement.querySelector("input, select, textarea")?.focus({ preventScroll: true });
}

// The server keeps each form that it has checked. What it has not got yet waits in the tab.
function checkAsFilledIn(form) {
  let timer, asking;
  const unsent = `unsent:${location.href}`;
  const showWhatApplies = () => {
    for (const part of form.querySelectorAll("[data-when]")) {
      const [field, values] = part.dataset.when.split(":");
      part.hidden = !values.split(" ").includes(form.elements[field].value);
    }
  };
  const check = async () => {
    const { signal } = (asking = new AbortController());
    showBusy("Checking…");
    const { page, ok } = await fetchPage(location.href, { method: "POST", body: new FormData(form), signal });
    if (signal.aborted) return;
    showBusy("");
    if (ok) {
      sessionStorage.removeItem(unsent);
      adopt(page);
    } else if (page) {
      document.getElementById("verdict").replaceChildren(page.querySelector("[role=alert]") ?? "");
      served.delete("verdict");
    } else timer = setTimeout(check, 2000);
    showWhatApplies();
  };
  const stopChecking = () => {
    asking?.abort();
    clearTimeout(timer);
  };
  const changed = () => {
    sessionStorage.setItem(unsent, new URLSearchParams(new FormData(form)));
    showWhatApplies();
    // A response to an older form would undo what has been chosen since.
    stopChecking();
    timer = setTimeout(check, 300);
  };
  form.addEventListener("input", changed);
  form.addEventListener("submit", () => {
    stopChecking();
    sessionStorage.removeItem(unsent);
  });
  if (sessionStorage.getItem(unsent)) {
    const typed = new URLSearchParams(sessionStorage.getItem(unsent));
    for (const field of form.querySelectorAll("[name]:not(button, [type=hidden])")) {
      if (field.matches("[type=checkbox], [type=radio]")) field.checked = typed.has(field.name, field.value);
      else if (typed.has(field.name)) field.value = typed.get(field.name);
    }
    changed();
  }
  showWhatApplies();
  if ("refused" in form.dataset) showFirstError();
}

function sendOnDrop(form) {
  form.addEventListener("change", () => form.requestSubmit());
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    event.preventDefault();
    form.elements.file.files = event.dataTransfer.files;
    form.requestSubmit();
  });
}

// A second click would upload a file twice, or end on the refusal of a second retry.
function sendOnce() {
  let pressed;
  addEventListener("pageshow", () => {
    pressed = undefined;
    showBusy("");
  });
  addEventListener("input", () => (pressed = undefined));
  addEventListener("submit", (event) => {
    if (event.submitter === pressed) event.preventDefault();
    pressed = event.submitter;
    showBusy("Working…");
  });
}

document.querySelectorAll("form[data-check]").forEach(checkAsFilledIn);
document.querySelectorAll("form[data-drop]").forEach(sendOnDrop);
// What has been edited since is not what would be confirmed.
document.querySelector("[data-outdates]")?.addEventListener("input", ({ currentTarget }) => {
  document.getElementById(currentTarget.dataset.outdates)?.setAttribute("disabled", "");
});
addEventListener("click", ({ target }) => {
  if (!target.matches?.("[data-choose]")) return;
  for (const box of target.form.querySelectorAll("[data-state=failed]")) box.checked = true;
});
sendOnce();
keepCurrent();
