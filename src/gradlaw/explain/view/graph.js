// The graph: a column for each pass, a card for each tensor, and an arrow for each dependence.

const graph = document.getElementById("graph");
const SVG = "http://www.w3.org/2000/svg";
const WIDEST_ROW = 12;

function drawGraph() {
  for (const value of values) value.card = null;
  graph.replaceChildren(document.createElementNS(SVG, "svg"), ...data.columns.map(drawColumn));
  fitGraph();
}

/** A graph that nearly fits is made to, so that all that fed an element is in view. */
function fitGraph() {
  const LEAST = 0.7;
  const pane = graph.parentElement;
  graph.style.zoom = 1;
  const fit = Math.min(pane.clientWidth / graph.scrollWidth, pane.clientHeight / graph.scrollHeight);
  graph.style.zoom = fit < LEAST / 2 ? 1 : Math.max(LEAST, Math.min(1, fit));
}

function drawColumn(column) {
  const rows = layers(column).map((layer) => make("div", "layer", ...layer.map(drawCard)));
  const body = make("div", column.rises ? "layers rising" : "layers", ...rows);
  return make("div", "column", make("h2", "", column.heading), body);
}

/** Each tensor stands just past its operands, and a leaf just before its first use. */
function layers(column) {
  const shown = shownIn(column);
  const uses = new Map(shown.map((value) => [value, []]));
  for (const value of shown) {
    value.from = shownOperands(value);
    const near = value.from.filter((operand) => uses.has(operand));
    value.depth = Math.max(-1, ...near.map((operand) => operand.depth)) + 1;
    for (const operand of near) uses.get(operand).push(value);
  }
  const found = [];
  for (const value of shown) {
    const depths = uses.get(value).map((use) => use.depth);
    if (value.depth === 0 && depths.length) value.depth = Math.min(...depths) - 1;
    (found[value.depth] ??= []).push(value);
  }
  return found.filter(Boolean);
}

function drawCard(value) {
  const { stage } = value;
  const whole = stage.isOpen && canOpen(stage) ? value.definition : stage.title;
  const defined = stage.isInput ? value.signature : whole.slice(value.name.length + 1);
  const caption = value.isDerivative ? value.role : defined;
  const heading = make("div", "heading", make("b", "", value.name), " ", make("span", "", caption));
  heading.title = `${value.name} ${caption}`;
  const hidden = value.size - value.cells.length;
  const note = value.size ? hidden && `and ${hidden.toLocaleString("en")} more` : "no elements";
  value.card = make("div", "card", heading, drawCells(value), note && make("div", "note", note));
  value.card.classList.toggle("inner", !value.isResult);
  value.card.addEventListener("click", () => state.value === value || show(value));
  return value.card;
}

function drawCells(value) {
  const grid = make("div", "cells");
  const last = value.shape.findLast((extent) => extent > 1) ?? 1;
  const isWhole = value.cells.length === value.size;
  value.rowLength = isWhole && last <= WIDEST_ROW ? last : Math.min(value.cells.length, 6);
  grid.style.gridTemplateColumns = `repeat(${value.rowLength}, auto)`;
  grid.setAttribute("role", "group");
  grid.setAttribute("aria-label", `${value.name}, ${value.signature}`);
  const spell = speller(value);
  const matrix = value.shape.length > 2 && isWhole ? value.shape.at(-1) * value.shape.at(-2) : 0;
  for (const cell of value.cells) {
    const text = spell(cell.text);
    if (matrix > value.rowLength && cell.position && cell.position % matrix === 0)
      grid.append(make("hr", "divider"));
    cell.button = make(
      "button",
      "cell",
      !isWhole && make("small", "", cell.name.slice(value.name.length)),
      text,
    );
    cell.button.type = "button";
    cell.button.title = `${cell.name} = ${cell.text}`;
    cell.button.classList.toggle("marked", isRemarkable(workingOf(cell)));
    cell.button.classList.toggle("differs", Boolean(cell.backend?.[2]));
    cell.button.addEventListener("click", () => show(value, cell));
    cell.button.addEventListener("keydown", (event) => moveWithin(value, cell, event));
    grid.append(cell.button);
  }
  return grid;
}

/** Long numbers are cut in a wide row, unless two that differ would then look alike. */
function speller(value) {
  const cut = (text) =>
    text.length > 7 && !text.includes("e") ? text.replace(/(?<=\..*)(?<=.{6}).+/, "…") : text;
  const texts = [...new Set(value.cells.map((cell) => cell.text))];
  const counts = Map.groupBy(texts, cut);
  return (text) => (value.rowLength > 4 && counts.get(cut(text)).length < 2 ? cut(text) : text);
}

/** Nearly every long sum has a rounding tie somewhere, so there it earns no flag. */
function isRemarkable(working) {
  return Boolean(
    working?.marks.some((mark) => mark !== "rounding tie" || working.lines.length < 4),
  );
}

function highlight(fed, receivers) {
  const shown = steps();
  const now = shown.indexOf(state.value);
  shown.forEach((value, step) => {
    value.card.classList.toggle("current", step === now);
    value.card.classList.toggle("ahead", step > now);
    const entry = value === state.value ? state.cell : value.cells[0];
    for (const cell of value.cells) {
      const roles = {
        picked: cell === state.cell,
        fed: fed.has(cell),
        receives: receivers.has(cell),
      };
      for (const [role, isSo] of Object.entries(roles)) cell.button.classList.toggle(role, isSo);
      cell.button.tabIndex = cell === entry ? 0 : -1;
      cell.button.setAttribute("aria-label", cell.button.title);
      cell.button.setAttribute("aria-pressed", roles.picked);
    }
  });
  drawArrows();
}
