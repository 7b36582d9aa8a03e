// The arrows between the cards.

/** What a rule reads from the tape lies in another column, and is drawn for the current step alone. */
function drawArrows() {
  const origin = graph.getBoundingClientRect();
  const zoom = Number(graph.style.zoom) || 1;
  const boxOf = (value) => {
    const { left, top, width, height } = value.card.getBoundingClientRect();
    const [x, y] = [left - origin.left + width / 2, top - origin.top + height / 2];
    return { x: x / zoom, y: y / zoom, width: width / zoom, height: height / zoom };
  };
  const boxes = new Map(steps().map((value) => [value, boxOf(value)]));
  const paths = [];
  for (const value of steps()) {
    for (const operand of value.from) {
      const isRead = operand.stage.column !== value.stage.column;
      if (isRead && value !== state.value) continue;
      const isFar = !isRead && value.depth - operand.depth > 1;
      const path = document.createElementNS(SVG, "path");
      const [from, to] = [boxes.get(operand), boxes.get(value)];
      const curve = isFar ? around : along;
      path.setAttribute(
        "d",
        isRead ? across(from, to, [...boxes.values()]) : curve(from, to, value.depth - operand.depth),
      );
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

/** From one column to a later one, by the gaps between the cards, so that it hides behind none. */
function across(from, to, boxes) {
  const GAP = 11;
  const edge = (box, y) => box.y + (Math.sign(y - box.y) * box.height) / 2;
  const [right, left] = [from.x + from.width / 2, to.x - to.width / 2];
  const lanes = boxes.flatMap((box) => [-1, 1].map((side) => box.y + side * (box.height / 2 + GAP)));
  const routes = [from.y, to.y, ...new Set(lanes)].flatMap((y) => {
    const isClear = (box) => Math.abs(y - box.y) > box.height / 2;
    const [x0, x1] = [right - from.width / 6, left + to.width / 6];
    const starts = [[[right, from.y], [right + GAP / 2, from.y], [right + GAP / 2, y]]];
    const ends = [[[left - GAP - 4, y], [left - GAP - 4, to.y], [left, to.y]]];
    if (isClear(from)) starts.push([[x0, edge(from, y)], [x0, y]]);
    if (isClear(to)) ends.push([[x1, y], [x1, edge(to, y)]]);
    return starts.flatMap((start) => ends.map((end) => [...start, ...end]));
  });
  const costs = routes.map((route) => costOf(route, boxes));
  const best = routes[costs.indexOf(Math.min(...costs))];
  const [before, end] = best.slice(-2);
  const way = [end[0] - before[0], end[1] - before[1]].map(Math.sign);
  return `M${best.join(" L")} ${arrow(end, [0, 0], end, way.map((each) => each / 100))}`;
}

/** Its length, and far more for each card that it crosses. */
function costOf(route, boxes) {
  const overlap = (a, b, middle, size) =>
    Math.min(a, b) < middle + size / 2 - 1 && Math.max(a, b) > middle - size / 2 + 1;
  return route.slice(1).reduce((cost, [x, y], at) => {
    const [x0, y0] = route[at];
    const crossed = boxes.filter((b) => overlap(x0, x, b.x, b.width) && overlap(y0, y, b.y, b.height));
    return cost + Math.abs(x - x0) + Math.abs(y - y0) + 1e4 * crossed.length;
  }, 0);
}
