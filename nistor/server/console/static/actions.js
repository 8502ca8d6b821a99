// A form with `data-api` is sent to the API, so a page can do no more than its user's token could.
//
// data-api      the method and the route
// data-confirm  a question to ask first
// data-done     what to say afterwards
// data-stored   the record as JSON; only edited fields are sent, each with its `expected` value
// data-then     where to go, with {id} from the answer; without it the page is loaded again

const DONE = "nistor-done";

const READERS = {
  lines: (text) => text.split("\n").map((line) => line.trim()).filter(Boolean),
  number: Number,
  json: JSON.parse,
  text: String, // sent even if it is empty
};

// A field named `executor.url` becomes {executor: {url}}.
function bodyOf(form, submitter) {
  const body = {};
  for (const [name, value] of new FormData(form, submitter)) {
    const type = form.querySelector(`[name="${name}"]:enabled`).dataset.type;
    if (!value && type !== "text" && type !== "lines") continue;
    const keys = name.split(".");
    const last = keys.pop();
    const parent = keys.reduce((object, key) => (object[key] ??= {}), body);
    parent[last] = type ? READERS[type](value) : value.trim();
  }
  return body;
}

// Returns the fields that differ from the form's defaults. A cleared field is null.
function buildPatch(form, submitter) {
  const pristineForm = form.cloneNode(true);
  pristineForm.reset();
  showChosenFields(pristineForm);
  const [before, after] = [bodyOf(pristineForm), bodyOf(form, submitter)];
  const stored = JSON.parse(form.dataset.stored);
  const patch = { expected: {} };
  for (const name of Object.keys({ ...before, ...after })) {
    if (JSON.stringify(before[name]) === JSON.stringify(after[name])) continue;
    patch[name] = after[name] ?? null;
    patch.expected[name] = stored[name];
  }
  return patch;
}

// Returns the labelled control for an API field. For an object, that is its first control.
function findControl(form, name) {
  const isMatch = (control) => control.name === name || control.name.startsWith(`${name}.`);
  return [...form.querySelectorAll("label :enabled[name]")].find(isMatch);
}

function getLabel(control) {
  return control.labels[0].firstChild.textContent.trim();
}

function formatValue(value) {
  if (value && typeof value === "object") return Object.values(value).join(", ");
  return String(value ?? "");
}

// The user has then seen the stored values, so the next submit replaces them.
function describeConflicts(form, conflicts) {
  const descriptions = [];
  for (const [name, value] of Object.entries(conflicts)) {
    const control = findControl(form, name);
    if (!control) return `Someone else changed the ${name} to ${value}. Reload the page to see it.`;
    control.ariaInvalid = "true";
    descriptions.push(`Someone else changed “${getLabel(control)}” to “${formatValue(value)}”.`);
  }
  form.dataset.stored = JSON.stringify({ ...JSON.parse(form.dataset.stored), ...conflicts });
  return `Nothing was saved. ${descriptions.join(" ")} Save again to replace that, or reload the page to keep it.`;
}

// An error about one field starts with the field's API name, which is replaced by its label.
function describeError(form, detail) {
  const [, name, cause] = detail.match(/^([\w.]+)(?:\[\d+\])?: (.*)$/s) ?? [];
  const control = name && findControl(form, name);
  if (!control) return detail.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  control.ariaInvalid = "true";
  control.focus();
  return `${getLabel(control)}: ${cause}`;
}

async function send(form, submitter) {
  const [method, route] = form.dataset.api.split(" ");
  const body = form.dataset.stored ? buildPatch(form, submitter) : bodyOf(form, submitter);
  const response = await fetch(`/api/v1${route}`, {
    method,
    headers: {
      "Content-Type": "application/json",
      "X-CSRF-Token": document.querySelector("[name=csrf]")?.value ?? "",
    },
    body: method === "DELETE" ? null : JSON.stringify(body),
  }).catch(() => {
    throw new Error("Nistor did not answer. Load the page again to see whether this was done.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) throw new Error("Your session has ended. Load this page again to sign in.");
  if (answer.conflicts) throw new Error(describeConflicts(form, answer.conflicts));
  const near = answer.near_matches?.length ? `. Did you mean ${answer.near_matches.join(", ")}?` : "";
  throw new Error(describeError(form, answer.detail ?? response.statusText) + near);
}

function refuse(form, message) {
  const alert = Object.assign(document.createElement("p"), { className: "notice error", textContent: message });
  alert.setAttribute("role", "alert");
  form.append(alert);
  alert.scrollIntoView({ block: "nearest" });
}

function say(message) {
  document.querySelector("#done").textContent = message;
}

// A token is shown once, and is kept nowhere.
function reveal(token) {
  const dialog = document.querySelector("#new-token");
  dialog.querySelector("textarea").value = token;
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.querySelector("[role=alert]")?.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  say(""); // what was said of the last action is not true of this one
  form.ariaBusy = "true";
  try {
    const answer = await send(form, event.submitter);
    if (answer.token) await reveal(answer.token);
    const none = answer.actions?.length === 0 && "Nothing was queued: it is waiting already, or has no target.";
    sessionStorage.setItem(DONE, none || form.dataset.done);
    if (form.dataset.then) location.assign(form.dataset.then.replace("{id}", encodeURIComponent(answer.id)));
    else location.reload();
  } catch (error) {
    form.ariaBusy = null;
    refuse(form, error.message);
  }
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const field = button.closest(".copy").querySelector("textarea");
  field.select();
  // Without HTTPS a page has no clipboard.
  const copied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected: now copy it";
});

// A fieldset with `data-when="name=a b"` counts only while that field holds one of those values.
function showChosenFields(root = document) {
  for (const fieldset of root.querySelectorAll("[data-when]")) {
    const [name, values] = fieldset.dataset.when.split("=");
    fieldset.disabled = !values.split(" ").includes(fieldset.form.elements[name].value);
  }
}

document.addEventListener("change", () => showChosenFields());

addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
  showChosenFields();
  say(sessionStorage.getItem(DONE) ?? "");
  sessionStorage.removeItem(DONE);
});
