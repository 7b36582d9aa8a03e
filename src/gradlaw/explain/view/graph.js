// The graph: a column for each pass, a card for each tensor, and an arrow for each dependence.

const graph = document.getElementById("graph");
const SVG = "http://www.w3.org/2000/svg";
const WIDEST_ROW = 12;

function drawGraph() {
  for (const value of values) value.card = null;
  graph.replaceChildren(document.createElementNS(SVG, "svg"), ...data.columns.map(drawColumn));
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
  const caption = value.gradientOf ? value.role : defined;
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
  for (const cell of value.cells) {
    const isLong = cell.text.length > 7 && value.rowLength > 4 && !cell.text.includes("e");
    const text = isLong ? cell.text.replace(/(?<=\..*)(?<=.{6}).+/, "…") : cell.text;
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

/** What a rule reads from the tape lies in another column, and is drawn for the current step alone. */
function drawArrows() {
  const origin = graph.getBoundingClientRect();
  const boxOf = (value) => {
    const { left, top, width, height } = value.card.getBoundingClientRect();
    return { x: left - origin.left + width / 2, y: top - origin.top + height / 2, width, height };
  };
  const paths = [];
  for (const value of steps()) {
    for (const operand of value.from) {
      const isRead = operand.stage.column !== value.stage.column;
      if (isRead && value !== state.value) continue;
      const isFar = !isRead && value.depth - operand.depth > 1;
      const path = document.createElementNS(SVG, "path");
      const curve = isRead ? across : isFar ? around : along;
      path.setAttribute("d", curve(boxOf(operand), boxOf(value), value.depth - operand.depth));
      path.classList.toggle("read", isRead);
      path.classList.toggle("current", value === state.value);
      paths.push(path);
    }
  }
  graph.firstChild.replaceChildren(...paths);
}

/** A curve that leaves along (dx, dy), arrives along (ex, ey), and ends in an arrowhead. */
function arrow([x0, y0], [dx, dy], [x1, y1], [ex, ey]) {
  const [ux, uy] = [Math.sign(ex) * 6, Math.sign(ey) * 6];
  const barb = (side) => `M${x1 - ux + side * uy * 0.6},${y1 - uy + side * ux * 0.6} L${x1},${y1}`;
  return `M${x0},${y0} C${x0 + dx},${y0 + dy} ${x1 - ex},${y1 - ey} ${x1},${y1} ${barb(1)} ${barb(-1)}`;
}

function along(from, to) {
  const way = Math.sign(to.y - from.y);
  const lean = Math.max(-to.width / 3, Math.min(to.width / 3, (from.x - to.x) / 3));
  const [start, end] = [from.y + (way * from.height) / 2, to.y - (way * to.height) / 2];
  const pull = [0, (end - start) / 2];
  return arrow([from.x, start], pull, [to.x + lean, end], pull);
}

function around(from, to, skipped) {
  const side = from.x > to.x + 1 ? 1 : -1;
  const [start, end] = [from.x + (side * from.width) / 2, to.x + (side * to.width) / 2];
  const outside = side * Math.max(side * start, side * end) + side * Math.min(20 + 8 * skipped, 56);
  return arrow([start, from.y], [outside - start, 0], [end, to.y], [end - outside, 0]);
}

function across(from, to) {
  const [start, end] = [from.x + from.width / 2, to.x - to.width / 2];
  const pull = [Math.max(30, (end - start) / 2), 0];
  return arrow([start, from.y], pull, [end, to.y], pull);
}
