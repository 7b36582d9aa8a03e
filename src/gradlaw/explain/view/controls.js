// Stepping, picking and the keyboard.

const [back, next, progress] = ["back", "next", "progress"].map((id) =>
  document.getElementById(id),
);

function show(value, cell = cells[value.first] ?? value.cells[0], { focus = false } = {}) {
  Object.assign(state, { value, cell });
  const fed = cell ? fedBy(cell) : new Set();
  const receivers = cell ? receiversOf(cell) : new Set();
  const all = steps();
  const now = all.indexOf(value);
  progress.textContent = `Step ${now + 1} of ${all.length}`;
  back.setAttribute("aria-disabled", now === 0);
  next.setAttribute("aria-disabled", now === all.length - 1);
  drawPanel(fed, receivers);
  highlight(fed, receivers);
  for (const operand of value.from) reveal(operand.card);
  reveal(value.card);
  if (cell) reveal(cell.button);
  if (focus) (cell?.button ?? next).focus({ preventScroll: true });
  revealWorking();
  remember();
}

/** Where the panel is short, as on a phone, the picked element comes to its top. */
function revealWorking() {
  const pane = document.getElementById("reading");
  const [name, working] = [".picked-name", ".working"].map((each) => pane.querySelector(each));
  pane.scrollTop = 0;
  const frame = pane.getBoundingClientRect();
  if (working?.getBoundingClientRect().bottom > frame.bottom && frame.height < 500)
    pane.scrollTop = name.getBoundingClientRect().top - frame.top - 8;
}

/** The step, the element and the open steps go into the address. A notebook's frame has none. */
function remember() {
  const { value, cell } = state;
  const open = stages.flatMap((stage, number) => (stage.isOpen ? number : []));
  const place = [value.number, Math.max(0, value.cells.indexOf(cell)), ...open].join("-");
  if (location.protocol !== "about:") history.replaceState(null, "", `#${place}`);
}

function recalled() {
  const [number, at, ...open] = location.hash.slice(1).split("-").map(Number);
  if (!values[number] || at === undefined) return null;
  stages.forEach((stage, each) => (stage.isOpen = open.includes(each)));
  return { value: values[number], cell: values[number].cells[at] };
}

/** Scrolls the graph alone: scrollIntoView would move a notebook's page too. */
function reveal(node) {
  const pane = document.getElementById("drawing");
  const [box, frame] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
  const shift = (before, after) => (before < 0 ? before : after > 0 ? Math.min(before, after) : 0);
  const margin = 40;
  pane.scrollBy(
    shift(box.left - frame.left - margin, box.right - frame.right + margin),
    shift(box.top - frame.top - margin, box.bottom - frame.bottom + margin),
  );
}

/** Whether the keyboard's focus is on something that is about to be left behind or redrawn. */
const focusFollows = () => Boolean(document.activeElement?.closest("#graph, #panel"));

function step(by) {
  const all = steps();
  const target = all[Math.max(0, Math.min(all.length - 1, all.indexOf(state.value) + by))];
  if (target !== state.value) show(target, undefined, { focus: focusFollows() });
}

function toggleOpen() {
  const { stage } = state.value;
  if (!canOpen(stage)) return;
  const focus = focusFollows();
  stage.isOpen = !stage.isOpen;
  drawGraph();
  if (stage.isOpen) show(stage.values[0], undefined, { focus });
  else if (state.value.isResult) show(state.value, state.cell, { focus });
  else show(stage.values.find(isShown), undefined, { focus });
}

function moveWithin(value, cell, event) {
  const by = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -value.rowLength,
    ArrowDown: value.rowLength,
  }[event.key];
  if (!by || hasModifier(event)) return;
  event.preventDefault();
  show(value, value.cells[value.cells.indexOf(cell) + by] ?? cell, { focus: true });
}

const hasModifier = (event) => event.altKey || event.ctrlKey || event.metaKey;

document.addEventListener("keydown", (event) => {
  const action = {
    n: () => step(1),
    p: () => step(-1),
    ArrowRight: () => step(1),
    ArrowLeft: () => step(-1),
    o: toggleOpen,
  }[event.key];
  const scrollsATable = event.target.matches(".scrolls, pre") && event.key.startsWith("Arrow");
  if (!action || event.defaultPrevented || hasModifier(event) || scrollsATable) return;
  event.preventDefault();
  action();
});
back.addEventListener("click", () => step(-1));
next.addEventListener("click", () => step(1));
document.getElementById("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

const followed = cells[data.first];
const start = recalled() ?? (followed && { value: followed.value, cell: followed });
if (start && !isShown(start.value)) start.value.stage.isOpen = true;
drawGraph();
if (start) show(start.value, start.cell);
else if (values.length) show(steps().find((value) => !value.stage.isInput) ?? steps()[0]);
new ResizeObserver(drawArrows).observe(graph);
addEventListener("resize", () => (fitGraph(), drawArrows()));
