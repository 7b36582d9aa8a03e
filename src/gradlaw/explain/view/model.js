// The explanation's data, and what the reader has chosen. Nothing here touches the page's layout.

const data = JSON.parse(document.getElementById("data").textContent);
const { stages, values } = data;
const cells = values.flatMap((value) => value.cells);

for (const stage of stages) Object.assign(stage, { values: [], isOpen: data.opened });
for (const [number, value] of values.entries()) {
  value.number = number;
  value.stage = stages[value.stage];
  value.stage.values.push(value);
  value.operands = value.operands.map((number) => values[number]);
  value.gradientOf = values[value.gradientOf];
  value.startsPasses = value.startsPasses.map((number) => values[number]);
  value.cellAt = new Map(value.cells.map((cell) => [cell.position, cell]));
  for (const cell of value.cells) Object.assign(cell, { value, passesTo: [] });
}
for (const cell of cells) {
  if (!cell.value.stage.rules.length && !cell.value.gradientOf) continue;
  for (const number of cell.carries ?? []) cells[number].passesTo.push(cell);
}
for (const column of data.columns) {
  column.stages = column.stages.map((number) => stages[number]);
  for (const stage of column.stages) stage.column = column;
}

const state = { value: null, cell: null };

const isShown = (value) => value.isResult || value.stage.isOpen;
const isGradient = (value) => Boolean(value.gradientOf || value.startsPasses.length);
const canOpen = (stage) => stage.values.some((value) => !value.isResult);
const shownIn = (column) => column.stages.flatMap((stage) => stage.values).filter(isShown);
const steps = () => data.columns.flatMap(shownIn);

function workingOf(cell) {
  const { stage } = cell.value;
  return stage.isOpen || !canOpen(stage)
    ? (cell.opened ?? cell.closed)
    : (cell.closed ?? cell.opened);
}

/** All that `next` leads to from `starts`, which count only if they are reached in turn. */
function reachable(starts, next) {
  const found = new Set();
  const waiting = [...starts];
  while (waiting.length) {
    for (const item of next(waiting.pop())) {
      if (!found.has(item)) waiting.push(item);
      found.add(item);
    }
  }
  return found;
}

/** The nearest tensors on the page that a tensor is computed from. */
function shownOperands(value) {
  const found = reachable([value], (each) =>
    each === value || !isShown(each) ? each.operands : [],
  );
  return [...found].filter(isShown);
}

function fedBy(cell) {
  const read = (each) => [...(each.opened?.reads ?? []), ...(each.closed?.reads ?? [])];
  return reachable([cell], (each) => read(each).map((number) => cells[number]));
}

/** The gradient elements that this element's cotangent flows into, and the elements they are for. */
function receiversOf(cell) {
  const isCotangentOf = (value) =>
    value.gradientOf === cell.value || value.startsPasses.includes(cell.value);
  const starts = isGradient(cell.value)
    ? [cell]
    : values.filter(isCotangentOf).flatMap((value) => value.cellAt.get(cell.position) ?? []);
  const found = new Set(starts);
  for (const start of starts) {
    const inSamePass = (each) => each.value.stage.column === start.value.stage.column;
    for (const each of reachable([start], (from) => from.passesTo.filter(inSamePass)))
      found.add(each);
  }
  for (const each of [...found]) {
    const target = each.value.gradientOf;
    if (target !== cell.value.gradientOf) found.add(target?.cellAt.get(each.position));
  }
  found.delete(undefined);
  found.delete(cell);
  return found;
}

/** An element of the page. Its children are nodes or plain text, and never markup. */
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}
