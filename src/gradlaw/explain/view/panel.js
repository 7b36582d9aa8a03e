// The panel: the current step, and the working for the picked element.

const panel = document.getElementById("panel");
const MOST_NAMED = 12;

function drawPanel(fed, receivers) {
  const { value, cell } = state;
  const { stage } = value;
  const isInner = stage.isOpen && canOpen(stage);
  const about = [`${value.name} is ${value.signature}`, value.role].filter(Boolean).join(", ");
  panel.replaceChildren(
    make(
      "div",
      "",
      make(
        "p",
        "eyebrow",
        stage.isInput ? "Input" : stage.column.heading,
        canOpen(stage) && drawOpener(stage),
      ),
      make("h2", "", stage.title),
      isInner && make("p", "formula", value.definition),
      make("p", "quiet", about),
      value.summary && make("p", "quiet", value.summary),
    ),
    cell ? drawElement(cell, fed, receivers) : make("p", "", "This tensor has no elements."),
    drawStage(stage),
  );
  fitWorking();
}

function fitWorking() {
  const frame = panel.querySelector(".working .scrolls");
  if (frame?.scrollWidth > frame?.clientWidth) frame.parentElement.classList.add("wraps");
}

function drawElement(cell, fed, receivers) {
  const working = workingOf(cell);
  const [backend, theirs, differs] = cell.backend ?? [];
  const reasons = [...(cell.why ?? []), cell.drift].filter(Boolean);
  return make(
    "div",
    "",
    make(
      "h3",
      "picked-name",
      `${cell.name} = ${cell.text}`,
      make("span", "quiet", ` ${cell.word}`),
    ),
    cell.word && drawBits(cell),
    cell.meaning && make("p", "quiet", cell.meaning),
    backend &&
      make(
        "p",
        differs ? "remark" : "quiet",
        `${backend} gives ${differs ? theirs : "the same word"}`,
      ),
    reasons.length && make("div", "why", ...reasons.map((reason) => make("p", "", reason))),
    working
      ? drawWorking(cell, working)
      : make("p", "", `To see its working, add --follow "${cell.name}".`),
    drawNames("Fed by", "fed", fed),
    drawNames(
      "Its gradient goes to",
      "receives",
      [...receivers].filter((each) => !isGradient(each.value)),
    ),
  );
}

function drawBits(cell) {
  const [exponentBits, fractionBits] = data.formats[cell.value.format];
  const signBits = fractionBits ? 1 : 0; // a format of powers of two has no sign
  const bits = BigInt(cell.word)
    .toString(2)
    .padStart(signBits + exponentBits + fractionBits, "0");
  const fields = {
    sign: bits.slice(0, signBits),
    exponent: bits.slice(signBits, signBits + exponentBits),
    fraction: bits.slice(signBits + exponentBits),
  };
  const drawField = ([name, digits]) =>
    make("div", name, make("code", "", digits), make("small", "", name));
  return make("div", "bits", ...Object.entries(fields).map(drawField));
}

function drawLine([operation, exact, rounded, word, error, marks, folded]) {
  if (folded.length) {
    const button = make("button", "unfold", operation);
    const line = wideRow("sentence", button);
    button.type = "button";
    button.addEventListener("click", () => {
      line.replaceWith(...folded.flatMap(drawLine));
      fitWorking();
      document.getElementById("reading").focus({ preventScroll: true });
    });
    return line;
  }
  const hint = operation.startsWith("... ") && " (--follow, --all)";
  return [
    word
      ? row("td", "rounding", [operation, exact, rounded, word, error])
      : wideRow("sentence", operation, hint),
    ...marks.map(([mark, remark]) => wideRow("remark", make("b", "", `${mark}: `), remark)),
  ];
}

function drawWorking(cell, { formula, lines, total }) {
  const rows = lines.flatMap(drawLine);
  const rounds = lines.some((line) => line[3]);
  const header = rounds && row("th", "columns", ["operation", "exact value", "rounded", "word", "error"]);
  const isInput = cell.value.stage.isInput;
  return make(
    "div",
    "working",
    ...(isInput ? [] : formula.map((line) => make("p", "formula", line))),
    rows.length
      ? table([header, ...rows])
      : !isInput && make("p", "quiet", "Nothing is rounded here."),
    total && make("p", "", total),
  );
}

/** The nearest first. */
function drawNames(label, role, found) {
  const listed = [...found].filter((cell) => isShown(cell.value));
  listed.sort((a, b) => b.value.number - a.value.number || a.position - b.position);
  if (!listed.length) return null;
  const buttons = listed.slice(0, MOST_NAMED).map((cell) => {
    const button = make("button", `chip ${role}`, cell.name);
    button.type = "button";
    button.addEventListener("click", () => show(cell.value, cell, { focus: true }));
    return button;
  });
  const isCut = listed.some(({ value }) => value.cells.length < value.size);
  const more = isCut
    ? " and perhaps more"
    : listed.length > MOST_NAMED && ` and ${listed.length - MOST_NAMED} more`;
  return make("p", `names ${role}-names`, make("span", "quiet", `${label} `), ...buttons, more);
}

/** The primitives of a forward step, or the rules of a backward one. */
function drawStage(stage) {
  const parts = [];
  const isCurrent = (text) => stage.isOpen && text.startsWith(`${state.value.name} = `);
  if (stage.primitives.length) {
    const rows = stage.primitives.map((texts) =>
      row("td", isCurrent(texts[0]) && "current", texts),
    );
    parts.push(make("h3", "", "It is made of"), table(rows));
  }
  if (stage.rules.length) {
    const rows = stage.rules.map((texts) => row("td", isCurrent(texts[3]) && "current", texts));
    const chooses = stage.rules.some((texts) => texts[3].includes("select("));
    parts.push(make("h3", "", "Rules"), table([row("th", "", data.ruleColumns), ...rows]));
    parts.push(chooses && make("p", "quiet", data.selectLegend));
  }
  return make("div", "stage", ...parts);
}

function drawOpener(stage) {
  const button = make("button", "", stage.isOpen ? "Close into one step" : "Open into primitives");
  Object.assign(button, { id: "open", type: "button" });
  button.addEventListener("click", toggleOpen);
  return button;
}

const row = (tag, className, texts) =>
  make("tr", className, ...texts.map((text) => make(tag, "", text)));
const table = (rows) => make("div", "scrolls", make("table", "", make("tbody", "", ...rows)));

function wideRow(className, ...children) {
  const cell = make("td", "", ...children);
  cell.colSpan = 5;
  return make("tr", className, cell);
}
