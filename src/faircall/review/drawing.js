// Puts the state on the page. Whatever comes from a file goes in as text, never as markup.

import { holds, keysOf, same, words } from "./answers.js";

export const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(share * 100)}%`;

const WHY = {
  contradiction: ["Contradiction", "bad", "The same text has had different labels."],
  disagreement: ["Disagreement", "warn", "The model's answer and the label were not the same."],
  unstable: ["Unstable", "warn", "The model's answer changed between repeats."],
  unlabelled: ["Unlabelled", "accent", "This case came without a label."],
  rest: ["Labelled", "", "No person had checked this label."],
  reviewed: ["Reviewed before", "good", "A person gave this label."],
};

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function button(className, onclick, ...children) {
  return Object.assign(make("button", className, ...children), { onclick });
}

function bar(share) {
  const filled = make("span", "");
  filled.style.width = percent(share);
  return make("span", "bar", filled);
}

const prose = (text, className = "") =>
  Object.assign(make("p", `text ${className}`, text), { dir: "auto" });
const call = (made) => make("code", "call", `${made.name}(${JSON.stringify(made.arguments ?? {})})`);

export function drawAbout(about) {
  document.title = `${about.name} · review`;
  $("name").textContent = about.name;
  $("file").textContent = about.file;
  $("instructions").textContent = about.instructions;
  $("about").hidden = !about.instructions;
}

export function drawFigures({ first, now }, about) {
  const rows = now.metrics.map((metric) => {
    const was = first.metrics.find((each) => each.title === metric.title)?.value;
    const moved = was && was !== metric.value && make("span", "was", `${was} →`);
    const value = make("dd", "", moved, make("b", "", metric.value));
    return make("div", "", make("dt", "", metric.title), value, make("dd", "range", metric.interval));
  });
  $("figures").replaceChildren(...rows);
  const errors = now.errors ? `, and ${number(now.errors)} without one` : "";
  $("origin").textContent = about.run
    ? `${counted(now.scored, "verdict")}${errors}. Run ${about.run.id}, model ${about.run.model}.`
    : "No run yet. After faircall eval, the figures show here and likely mistakes come first.";
}

export function drawQueue(view, about, go) {
  const groups = view.groups.map((group) => {
    const here = view.at >= group.start && view.at < group.start + group.count;
    const done = group.done > 0 && make("b", "", `${number(group.done)} / `);
    const count = make("span", "count", done, number(group.count));
    const dot = make("span", `dot ${WHY[group.key][1]}`);
    return button(here ? "here" : "", () => go(group.start), dot, make("span", "", group.title), count);
  });
  $("groups").replaceChildren(...groups);
  const nearby = view.nearby.map((item) => {
    const mark = make("span", item.done ? "mark done" : "mark", item.done ? "✓" : number(item.at + 1));
    return button(item.at === view.at ? "here" : "", () => go(item.at), mark, make("span", "", item.text));
  });
  $("nearby").replaceChildren(...nearby);
  $("work").hidden = $("top").hidden = !view.case;
  $("end").hidden = Boolean(view.case);
  $("summary").textContent =
    `You labelled ${number(view.done)} of ${counted(view.total, "case")}. ` +
    `Everything is saved in ${about.file}, so you can close this page.`;
  $("place").textContent = `${number(view.at + 1)} of ${number(view.total)}`;
  $("back").disabled = view.at === 0;
  $("skip").disabled = !view.case;
  $("undo").disabled = !view.can_undo;
}

export function drawCase(item, about) {
  const [title, tone, because] = WHY[item.group];
  Object.assign($("why"), { textContent: title, className: `pill ${tone}` });
  $("because").textContent = item.conflicts.length
    ? `The same text is also labelled ${item.conflicts.join("; ")}.`
    : because;
  const turns = item.context.map((turn) => {
    const said = make("div", "", turn.content && prose(turn.content), ...turn.calls.map(call));
    return make("div", "turn", make("span", "eyebrow", turn.role), said);
  });
  const brief = item.inputs.reduce((sum, [, text]) => sum + text.length, 0) < 320;
  const inputs = item.inputs.map(([name, text]) => {
    const body = text.trim() ? prose(text, brief ? "lead" : "body") : prose("(empty)", "muted");
    return make("section", "", make("h2", "eyebrow", name), body);
  });
  $("case").replaceChildren(...(turns.length ? [make("div", "turns", ...turns)] : []), ...inputs);
  // The latest turn matters most, and a long text is read from its start.
  $("case").scrollTop = 0;
  if (turns.length) $("case").scrollTop = inputs[0].offsetTop - $("case").clientHeight / 2;
  const details = [["id", item.id], ...item.details];
  $("details").replaceChildren(
    ...details.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))),
  );
  $("note").value = item.note;
  $("typed").value = "";
  drawModel(item, about);
}

function drawModel({ model, options }, about) {
  $("model").hidden = !about.run;
  const heading = make("h2", "eyebrow", "The model said");
  if (!model || model.answer === null) {
    const why = model ? `No verdict. ${model.error}` : "This case was not in the run.";
    return $("model").replaceChildren(heading, prose(why, "muted"));
  }
  const [tone, says] = model.right ? ["good", "Matches the label"] : ["warn", "Differs from the label"];
  const point = about.numeric && options.find((each) => each.answer === model.answer);
  const verdict = make(
    "p",
    "verdict",
    make("b", "", words(model.answer, about.nothing)),
    point?.meaning && make("span", "muted", point.meaning),
    model.confidence !== null && make("span", "muted", `${percent(model.confidence)} sure`),
    model.right !== null && make("span", `pill ${tone}`, says),
  );
  const votes = model.votes.map(([answer, count]) => `${answer} (${count}×)`).join(", ");
  const more = [votes && prose(`Over the repeats: ${votes}`, "muted"), model.reason && prose(model.reason)];
  $("model").replaceChildren(heading, verdict, ...model.calls.map(call), ...more.filter(Boolean));
}

export function drawDraft(draft, about, pick) {
  const { item } = draft;
  const keys = keysOf(item.options);
  const said = item.model?.answer ?? null;
  const chances = new Map(item.model?.probabilities);
  const focused = [...$("options").children].indexOf(document.activeElement);
  const rows = item.options.map((option, at) => {
    const chance = chances.get(option.name);
    const tags = make(
      "span",
      "tags",
      draft.allows(option.answer) && make("span", "pill good", "Also right"),
      holds(said, option) && make("span", "pill warn", "Model"),
      holds(draft.expected, option) && make("span", "pill chosen", "Label"),
      chance !== undefined && Object.assign(bar(chance), { title: percent(chance) }),
    );
    const name = make("span", "name", option.name);
    const meaning = option.meaning && make("span", "meaning", option.meaning);
    const repeats = keys[at] === option.name;
    const key = make("kbd", keys[at] ? "" : "blank", keys[at]);
    const row = button("option", (event) => pick(option, event.shiftKey), key, !repeats && name, tags, meaning);
    row.classList.toggle("point", repeats);
    row.title = option.meaning;
    row.setAttribute("aria-pressed", holds(draft.expected, option));
    return row;
  });
  $("options").replaceChildren(...rows);
  $("options").className = rows.length > 6 ? "many" : "";
  rows[focused]?.focus();

  const unlisted = (answer) => !item.options.some((option) => same(option.answer, answer));
  const others = draft.others.filter(unlisted).map((answer) => {
    const remove = () => pick({ answer }, true);
    return button("pill good", remove, `${words(answer, about.nothing)} ×`);
  });
  $("others").replaceChildren(make("span", "muted", "Also right"), ...others);
  $("others").hidden = !others.length;

  const isScale = about.numeric;
  $("typed").hidden = !keys.includes(null);
  $("typed").placeholder = isScale ? "Type a score, then Enter" : "Type a label (/), then Enter";
  $("names").replaceChildren(...(isScale ? [] : item.options).map((each) => new Option(each.name)));

  const by = item.reviewed ? "a person" : item.labelled_by;
  const source = item.expected === null ? "None yet" : by ? `Given by ${by}` : "From the file";
  $("source").textContent = draft.changed ? "Not saved yet" : source;
  const marked = draft.expected !== null;
  const verb = draft.changed ? "Save" : "Keep";
  $("save-text").textContent = marked ? `${verb}: ${words(draft.expected, about.nothing)}` : "Pick a label";
  $("save").disabled = !marked;
  const differs = said !== null && !same(said, draft.expected) && (draft.changed || !item.model.right);
  $("accept").hidden = !differs;
  $("both").hidden = !differs || !marked || draft.allows(said);
  $("another").hidden = !item.options.some((option) => option.joins);
}
