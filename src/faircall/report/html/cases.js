// The lists of cases: filters, search and details. Users' text only ever becomes text nodes.
"use strict";
{
  const PAGE = 30;
  const KINDS = {
    wrong: ["Wrong", "bad"],
    error: ["No verdict", "warn"],
    right: ["Right", "good"],
    unlabelled: ["Unlabelled", ""],
    broken: ["Broken", "bad"],
    fixed: ["Fixed", "good"],
    changed: ["Changed", ""],
  };

  const make = (tag, className, ...children) => {
    const element = document.createElement(tag);
    element.className = className;
    element.append(...children.flat().filter(Boolean));
    return element;
  };
  const prose = (text, className = "") => {
    const element = make("p", `prose ${className}`, text);
    element.dir = "auto";
    return element;
  };
  const block = (name, ...content) => make("div", "block", make("h4", "", name), ...content);

  const odds = ([label, chance]) => {
    const bar = make("i", "bar");
    bar.style.width = `${chance * 100}%`;
    return [make("span", "", label), make("span", "rail", bar), make("span", "", chance.toFixed(2))];
  };

  const resultBlocks = (name, result) => [
    block(name, prose(result.actual, "strong")),
    result.error && block("Error", prose(result.error)),
    result.reason && block("Reason", prose(result.reason)),
    result.calls && block("Tool calls", make("pre", "", result.calls.join("\n"))),
    result.grade && block("Grade of the arguments", prose(result.grade)),
    result.reply && block("Reply", make("pre", "", result.reply)),
    result.odds && block("Probabilities", make("div", "odds", result.odds.flatMap(odds))),
    result.facts && make("p", "small muted", result.facts),
  ];

  const caseBlocks = (record) => {
    const turn = ([role, text]) => make("div", `turn ${role}`, make("h4", "", role), prose(text));
    const also = record.also ? `, or ${record.also.join(", or ")}` : "";
    const about = [["id", record.id], ...(record.about ?? [])];
    return [
      record.turns && block("Conversation so far", record.turns.map(turn)),
      ...record.inputs.map(([name, text]) => block(name, prose(text))),
      record.expected && block("Expected", prose(record.expected + also, "strong")),
      make("p", "small muted", about.map((pair) => pair.join(": ")).join(" · ")),
    ];
  };

  const promptSent = ([shared, rest], opening) => {
    const text = [...opening.slice(0, shared), rest].join("\n");
    return make("details", "prompt across", make("summary", "", "Prompt"), make("pre", "", text));
  };

  const detail = (record, opening) => {
    if (record.before) {
      return [
        make("div", "side across", caseBlocks(record)),
        make("div", "side panel", resultBlocks("Before", record.before)),
        make("div", "side panel", resultBlocks("After", record.after)),
      ];
    }
    return [
      make("div", "side", caseBlocks(record)),
      make("div", "side panel", resultBlocks("Actual", record)),
      record.prompt && promptSent(record.prompt, opening),
    ];
  };

  const row = (record, opening) => {
    const [name, tone] = KINDS[record.kind];
    const latest = record.after ?? record;
    const why = latest.error ?? latest.reason ?? latest.calls?.join(" ");
    const input = record.inputs.map(([, text]) => text.slice(0, 300)).join("  ›  ");
    const verdicts = record.before
      ? [record.before.actual, record.after.actual]
      : [record.expected ?? "–", record.actual];
    const summary = make(
      "summary",
      "line",
      make("span", "", make("span", `pill ${tone}`, name)),
      make(
        "span",
        "gist",
        make("span", "", record.turns && "… ", input),
        why && make("small", "", why.slice(0, 300)),
      ),
      verdicts.map((verdict) => make("span", "verdict", verdict)),
    );
    const element = make("details", "case", summary);
    const fill = () => element.append(make("div", "detail", detail(record, opening)));
    element.addEventListener("toggle", fill, { once: true });
    return element;
  };

  const searchable = (record) => {
    const results = record.before ? [record.before, record.after] : [record];
    const said = results.map((r) => [r.actual, r.reason, r.reply, r.error, r.calls]);
    const given = [record.inputs, record.turns, record.about].map((pairs) =>
      pairs?.map(([, text]) => text),
    );
    return [record.id, record.expected, given, said].flat(3).join("\n").toLowerCase();
  };

  const unpack = (base64) => {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).json();
  };

  const start = (section) => {
    const find = (selector) => section.querySelector(selector);
    const { count, first, rest, opening } = JSON.parse(find("script").textContent);
    const [list, search, chip, more] = [".list", "input", ".chip", ".more"].map(find);
    const kinds = section.querySelectorAll("[data-kind]");
    const tab = section.closest(".tab");
    const cells = tab.querySelectorAll("[data-cell]");
    let [kind, cell, unpacked] = ["", null, null];
    const everything = () => (unpacked ??= unpack(rest).then((others) => first.concat(others)));

    const extend = (records, all) => {
      list.append(...records.map((record) => row(record, opening)));
      const listed = list.childElementCount;
      const none = count ? "No case matches." : "There are none.";
      find(".count").textContent = all
        ? `${listed.toLocaleString("en")} of ${all.toLocaleString("en")}`
        : none;
      more.hidden = listed === all;
    };

    const matching = (cases) => {
      const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
      return cases.filter(
        (record) =>
          (!kind || record.kind === kind) &&
          (!cell || record.cell === cell.dataset.cell) &&
          words.every((word) => (record.text ??= searchable(record)).includes(word)),
      );
    };

    const filter = async () => {
      const matches = matching(await everything());
      for (const button of kinds) button.ariaPressed = button.dataset.kind === kind;
      for (const button of cells) button.ariaPressed = button === cell;
      chip.hidden = !cell;
      chip.textContent = cell?.title ?? "";
      list.replaceChildren();
      extend(matches.slice(0, PAGE), matches.length);
    };

    const choose = (newKind, newCell) => {
      [kind, cell] = [newKind, newCell];
      return filter();
    };
    for (const button of kinds) {
      button.addEventListener("click", () => choose(button.dataset.kind, null));
    }
    const jump = async (newKind, newCell) => {
      search.value = "";
      await choose(newKind, newCell);
      if (kind || cell) section.scrollIntoView();
    };
    for (const button of cells) {
      button.addEventListener("click", () => jump("", button === cell ? null : button));
    }
    for (const button of tab.querySelectorAll("[data-jump]")) {
      button.addEventListener("click", () => jump(button.dataset.jump, null));
    }
    chip.addEventListener("click", () => choose("", null));
    search.addEventListener("input", filter);
    search.addEventListener("focus", everything);
    more.addEventListener("click", async () => {
      const matches = matching(await everything());
      const from = list.childElementCount;
      extend(matches.slice(from, from + 4 * PAGE), matches.length);
    });
    extend(first, count);
  };

  document.querySelectorAll(".cases").forEach(start);
}
