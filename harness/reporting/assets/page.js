const boards = JSON.parse(document.getElementById("data").textContent);
const runCount = (board) => board.entries.reduce((count, entry) => count + entry.seeds, 0);
const fullestFirst = (some) => [...some].sort((a, b) => runCount(b) - runCount(a));

const caption = (board) => `${board.split} · ${board.synthetic ? "synthetic, " : ""}${board.terms}`;

function show(board) {
  const of = (benchmark) => fullestFirst(boards.filter((other) => other.benchmark === benchmark));
  const benchmarks = [...new Set(boards.map((other) => other.benchmark))];
  document.getElementById("benchmarks").replaceChildren(
    ...benchmarks.map((name) => choice(name, name === board.benchmark, () => show(of(name)[0]))));
  document.getElementById("boards").replaceChildren(
    ...of(board.benchmark).map((other) => choice(caption(other), other === board, () => show(other))));
  const published = !board.synthetic && of(board.benchmark).find((other) => other !== board && other.split === board.split && !runCount(other));
  const sections = [
    board.synthetic && h("p", { class: "warning" }, board.synthetic),
    leaderboard(board, "leaderboard", `${board.benchmark} ${board.split}`),
    published && leaderboard(published, "published", "Published figures, not ranked with the runs above"),
    heatMap(board),
    wins(board),
    curves(board),
    sampleBrowser(board),
  ];
  document.querySelector("main").replaceChildren(...sections.filter(Boolean));
}

show(fullestFirst(boards)[0]);
