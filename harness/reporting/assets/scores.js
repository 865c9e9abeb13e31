const COLOURS = ["#3b6fe0", "#e07b26", "#1a9e77", "#c8418f", "#7d5bd0", "#1aa3c4", "#b39700", "#d6453d", "#708090"];

const figure = (score) => h("span", { class: `place-${score.place}` }, score.text);
const nameOf = (entry) => [entry.label, ...entry.traits].join(" · ");
const originOf = (entry) => h("span", { class: `tag ${entry.origin}` }, entry.origin);

// Best first; a row without the score comes last either way.
function ordered(board, column = 0, reversed = false) {
  const sign = board.columns[column].higher === reversed ? 1 : -1;
  const key = (entry) => (entry.scores[column] ? sign * entry.scores[column].value : Number.MAX_VALUE);
  return [...board.entries].sort((a, b) => key(a) - key(b));
}

function leaderboard(board, id, title) {
  const holder = h("div");
  function draw(column, reversed) {
    const scores = board.entries.map((entry) => entry.scores[column]).filter(Boolean);
    const axis = scale(scores.length ? scores.flatMap((score) => score.interval ?? score.value) : [0]);
    const percent = (value) => `${100 * axis.at(value)}%`;
    const ranked = scores.some((score) => score.rank);
    const plot = (score) => [
      axis.ticks.map((tick) => h("i", { class: "tick", style: `left:${percent(tick)}` })),
      score?.interval &&
        h("i", { class: "bar", style: `left:${percent(score.interval[0])};right:calc(100% - ${percent(score.interval[1])})` }),
      score && h("i", { class: "dot", style: `left:${percent(score.value)}` }),
    ];
    const headings = board.columns.map(({ name, higher }, i) =>
      h("th", { "aria-sort": i !== column ? null : higher === reversed ? "ascending" : "descending" },
        h("button", { onclick: () => draw(i, i === column && !reversed) }, name)));
    const ticks = axis.ticks.map((tick) => h("span", { style: `left:${percent(tick)}` }, String(tick)));
    const head = h("tr", {}, ranked && h("th", { class: "rank" }, "Rank"), h("th", { class: "name" }, "Method"),
      headings[0], h("th", { class: "plot" }, h("div", {}, ticks)),
      board.n && h("th", { class: "range" }, "95% interval"), headings.slice(1));
    const rows = ordered(board, column, reversed).map((entry) => {
      const cells = entry.scores.map((score) =>
        h("td", { title: score?.range }, score ? figure(score) : "–", score?.spread && h("small", {}, ` ±${score.spread}`)));
      const details = [entry.seeds > 1 && `${entry.seeds} seeds`, entry.start && `start: ${entry.start}`];
      const score = entry.scores[column];
      return h("tr", { class: entry.measured ? "measured" : "given" },
        ranked && h("td", { class: "rank" }, score?.rank),
        h("th", { class: "name" }, h("b", {}, nameOf(entry)), " ", originOf(entry),
          entry.unreadable > 0 && h("span", { class: "tag unreadable" }, `${thousands(entry.unreadable)} unreadable`),
          h("small", {}, details.filter(Boolean).join(" · "))),
        cells[0], h("td", { class: "plot", title: score?.range }, h("div", {}, plot(score))),
        board.n && h("td", { class: "range" }, score?.range), cells.slice(1));
    });
    holder.replaceChildren(grid("leaders", head, h("tbody", {}, rows)));
  }
  draw(0, false);
  const about = board.n
    ? `${thousands(board.n)} samples. Bars are 95% intervals over recordings and seeds; ranks are what paired tests leave open.`
    : "These rows come without samples, so they have no intervals or tests.";
  return card(id, title, about, holder, h("p", { class: "notes" }, board.notes.join(" ")));
}

function heatMap(board) {
  const entries = ordered(board).filter((entry) => entry.slices.filter(Boolean).length > (entry.measured ? 1 : board.slices.length / 2));
  if (!entries.length) return null;
  const values = entries.flatMap((entry) => entry.slices.filter(Boolean).map((score) => score.value));
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const groups = [];
  for (const { heading } of board.slices) {
    if (groups.at(-1)?.heading === heading) groups.at(-1).span++;
    else groups.push({ heading, span: 1 });
  }
  function cell(score) {
    if (!score) return h("td", {}, "–");
    const heat = (board.columns[0].higher ? score.value - low : high - score.value) / (high - low || 1);
    const title = score.n && `${thousands(score.n)} samples; 95% interval ${score.range ?? "unknown"}`;
    return h("td", { style: `--heat:${Math.round(4 + 62 * heat)}%`, title }, figure(score));
  }
  const head = [
    h("tr", {}, h("th", { class: "name" }), groups.map(({ heading, span }) => h("th", { colspan: span, class: heading && "group" }, heading))),
    h("tr", {}, h("th", { class: "name" }), board.slices.map(({ name }) => h("th", {}, name))),
  ];
  const rows = entries.map((entry) => h("tr", {}, h("th", { class: "name" }, nameOf(entry), entry.measured ? null : [" ", originOf(entry)]), entry.slices.map(cell)));
  return card("types", "By question type", `${board.columns[0].name}; deeper is better.`, grid("heat", head, h("tbody", {}, rows)));
}

function wins(board) {
  if (!board.contests.length) return null;
  const names = board.entries.filter((entry) => entry.measured).map(nameOf);
  const cells = names.map(() => names.map(() => h("td", { class: "self" })));
  for (const { a, b, gap, rises, p, winner } of board.contests) {
    for (const [row, column, sign] of [[a, b, rises], [b, a, !rises]]) {
      const outcome = winner === null ? "open" : winner === row ? "win" : "loss";
      const verb = { open: "cannot be told from", win: "beats", loss: "loses to" }[outcome];
      const title = `${names[row]} ${verb} ${names[column]} (adjusted p: ${p})`;
      cells[row][column] = h("td", { class: outcome, title }, +gap ? `${sign ? "+" : "−"}${gap}` : gap);
    }
  }
  const numbered = names.join("").length > 90;
  const head = h("tr", {}, h("th", { class: "name" }), names.map((name, i) => h("th", { title: name }, numbered ? i + 1 : name)));
  const rows = names.map((name, i) => h("tr", {}, h("th", { class: "name" }, numbered && h("small", {}, `${i + 1} `), name), cells[i]));
  const about = "Row minus column. Blue is a significant win, orange a loss and grey undecided, at 5% after Holm's correction.";
  return card("wins", "Who beats whom", about, grid("wins", head, h("tbody", {}, rows)));
}

function chart(title, entries, key) {
  const known = (curve) => curve.filter((point) => point[key] !== null);
  const points = entries.flatMap((entry) => entry.curves.flatMap(known));
  if (!points.length) return null;
  const [across, up] = [scale(points.map((point) => point.epoch), 6), scale(points.map((point) => point[key]))];
  const [x, y] = [(epoch) => 40 + 348 * across.at(epoch), (value) => 184 - 174 * up.at(value)];
  const lines = entries.map((entry, i) =>
    svg("g", { class: "curve", "data-entry": i, color: COLOURS[i % COLOURS.length] }, svg("title", {}, entry.label),
      entry.curves.map(known).map((curve) => [
        svg("polyline", { points: curve.map((point) => `${x(point.epoch)},${y(point[key])}`).join(" ") }),
        curve.slice(-1).map((point) => svg("circle", { cx: x(point.epoch), cy: y(point[key]), r: 2.5 })),
      ])));
  return h("figure", {}, h("figcaption", {}, title),
    svg("svg", { viewBox: "0 0 400 206", role: "img", "aria-label": title },
      up.ticks.map((tick) => [
        svg("line", { x1: 40, x2: 388, y1: y(tick), y2: y(tick) }),
        svg("text", { x: 34, y: y(tick) + 3, "text-anchor": "end" }, String(tick)),
      ]),
      across.ticks.filter(Number.isInteger).map((tick) => svg("text", { x: x(tick), y: 200, "text-anchor": "middle" }, String(tick))),
      lines));
}

function curves(board) {
  const entries = board.entries.filter((entry) => entry.curves.length);
  if (!entries.length) return null;
  const charts = h("div", { class: "charts" }, chart("Training loss", entries, "loss"), chart(`Validation ${board.columns[0].name}`, entries, "score"));
  const single = (chosen) => () => {
    for (const curve of charts.querySelectorAll(".curve")) curve.classList.toggle("faint", chosen !== null && +curve.dataset.entry !== chosen);
  };
  const legend = entries.map((entry, i) =>
    h("span", { onpointerenter: single(i), onpointerleave: single(null) }, h("i", { style: `background:${COLOURS[i % COLOURS.length]}` }), entry.label));
  return card("curves", "Training", "By epoch, one line per seed.", charts, h("p", { class: "legend" }, legend));
}
