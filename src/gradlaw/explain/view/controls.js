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
  reveal(value.card);
  if (cell) reveal(cell.button);
  if (focus) (cell?.button ?? next).focus({ preventScroll: true });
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
if (followed && !isShown(followed.value)) followed.value.stage.isOpen = true;
drawGraph();
if (followed) show(followed.value, followed);
else if (values.length) show(steps().find((value) => !value.stage.isInput) ?? steps()[0]);
new ResizeObserver(drawArrows).observe(graph);
