// The keys and buttons, and the talk with the server. A change shows as saved only once it is.

import { Draft, keysOf } from "./answers.js";
import { $, drawAbout, drawCase, drawDraft, drawFigures, drawQueue } from "./drawing.js";

let about, view, draft;
let minus = false;

async function ask(name, body = {}) {
  let response;
  try {
    response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${location.hash.slice(1)}` },
      body: JSON.stringify(body),
    });
  } catch {
    throw new Error("faircall review has stopped. Start it again, and open the address that it prints.");
  }
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

function complain(error) {
  $("problem").textContent = error.message;
  $("problem").hidden = false;
}

function tell(text, tone = "") {
  Object.assign($("status"), { textContent: text, className: tone });
}

// Keys are taken in order, so that one pressed during a save applies to the next case.
// After a failure the waiting ones are dropped: they were meant for cases that never came.
let waiting = Promise.resolve();
let failures = 0;
function inTurn(action) {
  const before = failures;
  waiting = waiting.then(async () => {
    if (failures !== before) return;
    try {
      await action();
    } catch (error) {
      failures += 1;
      complain(error);
    }
  });
}

function show(next) {
  view = next;
  draft = view.case && new Draft(view.case);
  $("problem").hidden = true;
  drawQueue(view, about, (at) => inTurn(async () => show(await ask("view", { at }))));
  if (!draft) return;
  drawCase(view.case, about);
  redraw();
}

function redraw() {
  drawDraft(draft, about, (option, also) => inTurn(() => pick(option, also)));
}

let figuring = false;
let outdated = false;
async function refreshFigures() {
  outdated = true;
  if (figuring) return;
  figuring = true;
  while (outdated) {
    outdated = false;
    await ask("figures").then((figures) => drawFigures(figures, about), complain);
  }
  figuring = false;
}

async function change(name, body, done) {
  tell("Saving…");
  try {
    const next = await ask(name, { id: view.case?.id, version: view.case?.version, ...body });
    tell(done, "saved");
    refreshFigures();
    return next;
  } catch (error) {
    tell("Not saved", "failed");
    if (error.status === 409) {
      const unsaved = name === "note" && body.text;
      show(await ask("view", view.case ? { near: view.case.id } : { at: view.at }));
      if (unsaved) $("note").value = unsaved;
      refreshFigures();
    }
    throw error;
  }
}

async function save(expected = draft?.expected) {
  if (!draft || expected === null) return;
  const done = `Saved case ${view.at + 1}`;
  const next = await change("label", { expected, also_ok: draft.others }, done);
  if (document.activeElement !== $("note")) document.activeElement.blur();
  show(next);
}

async function saveNote(text) {
  if (!draft || text.trim() === view.case.note) return;
  view = await change("note", { text }, "Saved the note");
  $("undo").disabled = !view.can_undo;
}

function pick(option, also) {
  if (!draft || !option) return;
  if (also) draft.toggleOther(option.answer);
  else draft.pick(option);
  return also || option.joins ? redraw() : save();
}

function pickByKey(key, also) {
  if (!draft) return;
  const { options } = view.case;
  const at = keysOf(options).indexOf(key);
  return pick(options[at], also);
}

async function move(step) {
  show(await ask("view", view.case ? { near: view.case.id, at: step } : { at: view.at + step }));
}

const verdict = () => view.case?.model?.answer ?? null;

const ACTIONS = {
  save: () => save(),
  accept() {
    if (verdict() === null) return;
    // A label that already agrees may say more than the verdict, as "ask" does beside "no call".
    return view.case.model.right && !draft.changed ? save() : save(verdict());
  },
  both() {
    if (verdict() === null) return;
    if (!draft.allows(verdict())) draft.toggleOther(verdict());
    return save();
  },
  another() {
    if (!draft) return;
    draft.setAside();
    redraw();
  },
  back: () => move(-1),
  skip: () => move(1),
  undo: async () => view.can_undo && show(await change("undo", {}, "Undone")),
};
const KEYS = {
  enter: "save", a: "accept", b: "both", o: "another", u: "undo",
  s: "skip", arrowright: "skip", arrowleft: "back",
};
for (const [name, action] of Object.entries(ACTIONS)) $(name).onclick = () => inTurn(action);

// A clicked button keeps no focus, so that Enter goes on meaning "save".
addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());

$("note").onblur = () => {
  const text = $("note").value;
  inTurn(() => saveNote(text));
};

function typing(event) {
  const field = event.target;
  if (event.key === "Escape") {
    field.value = field === $("note") ? view.case.note : "";
    field.blur();
  } else if (event.key === "Enter" && !event.isComposing && !(event.shiftKey && field === $("note"))) {
    event.preventDefault();
    const [text, also] = [field.value.trim(), event.shiftKey];
    field.blur();
    if (field === $("typed") && text) inTurn(() => typed(text, also));
  }
}

function typed(text, also) {
  const { options } = view.case;
  const lower = text.toLowerCase();
  const starting = options.filter((option) => option.name.toLowerCase().startsWith(lower));
  let option = options.find((each) => each.name === text);
  if (about.numeric) option ??= Number.isFinite(Number(text)) ? { answer: Number(text) } : null;
  else if (starting.length === 1) option ??= starting[0];
  $("typed").value = "";
  return option ? pick(option, also) : save(text);
}

// A field gets its focus in turn. What is typed until then is text for it, and no command.
let early = null;
function startTyping(field, text = "") {
  const typedEarly = (early = { text });
  inTurn(() => {
    field.focus();
    field.value += typedEarly.text;
  });
  waiting.then(() => (early = null));
}

addEventListener("keydown", (event) => {
  if (!view) return;
  if (early) {
    if (event.key.length === 1) early.text += event.key;
    return event.preventDefault();
  }
  if (event.target.matches("input, textarea")) return typing(event);
  const key = event.key.toLowerCase();
  const undoing = key === "z" && (event.ctrlKey || event.metaKey);
  if (!undoing && (event.ctrlKey || event.metaKey || event.altKey)) return;
  if (key === "enter" && event.target.matches("button, summary")) return;
  // By position as well, since Shift turns a digit into a symbol, and some layouts start there.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1] ?? /^\d$/.exec(key)?.[0];
  const isWide = about.numeric && draft && !$("typed").hidden;
  if (isWide && (digit || key === "-")) {
    event.preventDefault();
    return startTyping($("typed"), digit ?? key);
  }
  const name = undoing ? "undo" : KEYS[key];
  const field = { n: $("note"), "/": $("typed") }[key];
  const signed = minus ? `-${digit}` : digit;
  if (key !== "shift") minus = about.numeric && key === "-" && !digit;
  if (!digit && !name && !field) return;
  event.preventDefault();
  // A key that is held down must not label cases that nobody saw.
  if (event.repeat && name !== "skip" && name !== "back") return;
  if (digit) inTurn(() => pickByKey(signed, event.shiftKey));
  else if (name) inTurn(ACTIONS[name]);
  else startTyping(field);
});

addEventListener("hashchange", () => location.reload());
addEventListener("beforeunload", (event) => {
  if (view?.case && $("note").value.trim() !== view.case.note) event.preventDefault();
});

inTurn(async () => {
  about = await ask("about");
  drawAbout(about);
  show(await ask("view", { at: about.resume }));
  refreshFigures();
});
