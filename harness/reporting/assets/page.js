const boards = JSON.parse(document.getElementById("data").textContent);
const hasRuns = (board) => board.entries.some((entry) => entry.seeds > 0);

// The most telling board: the user's own runs before published rows, then the longest.
const fullest = (some) => [...some].sort((a, b) => hasRuns(b) - hasRuns(a) || b.entries.length - a.entries.length)[0];

const caption = (board) => `${board.split} · ${board.synthetic ? "synthetic, " : ""}${board.terms}`;

function show(board) {
  const of = (benchmark) => boards.filter((other) => other.benchmark === benchmark);
  const benchmarks = [...new Set(boards.map((other) => other.benchmark))];
  document.getElementById("benchmarks").replaceChildren(
    ...benchmarks.map((name) => choice(name, name === board.benchmark, () => show(fullest(of(name))))));
  document.getElementById("boards").replaceChildren(
    ...of(board.benchmark).sort((a, b) => hasRuns(b) - hasRuns(a)).map((other) => choice(caption(other), other === board, () => show(other))));
  const published = !board.synthetic && of(board.benchmark).find((other) => other !== board && other.split === board.split && !hasRuns(other));
  const sections = [
    board.synthetic && h("p", { class: "warning" }, "Synthetic data: these scores say nothing about the real benchmark."),
    leaderboard(board, "leaderboard", `${board.benchmark} ${board.split}`),
    published && leaderboard(published, "published", "Published figures, not ranked with the runs above"),
    heatMap(board),
    wins(board),
    curves(board),
    sampleBrowser(board),
  ];
  document.querySelector("main").replaceChildren(...sections.filter(Boolean));
}

show(fullest(boards));
