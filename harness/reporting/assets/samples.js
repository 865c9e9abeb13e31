const PAGE = 12;

function sampleBrowser(board) {
  const data = board.browser;
  if (!data) return null;
  const { runs, texts, judge } = data;
  const rightOrWrong = runs.every((run) => run.scores.every((score) => !score || score === 100));
  const rival = runs.findIndex((run) => run.method !== runs[0].method);
  const state = { run: 0, against: rival, tag: "", search: "", outcome: "All", page: 0 };
  const [outcomes, list, pager] = [h("div", { class: "outcomes" }), h("ol", { class: "samples" }), h("div", { class: "pager" })];
  const change = (update) => draw(Object.assign(state, { page: 0 }, update));

  function filters(run, other) {
    const gain = (i) => (run.scores[i] === null || other.scores[i] === null ? 0 : (run.scores[i] - other.scores[i]) * (judge.higher ? 1 : -1));
    return {
      All: () => true,
      ...(judge && rightOrWrong && { Right: (i) => run.scores[i] === 100, Wrong: (i) => run.scores[i] === 0 }),
      ...(judge && other && { Fixed: (i) => gain(i) > 0, Broke: (i) => gain(i) < 0 }),
    };
  }

  function answer(run, i) {
    const score = run.scores[i];
    const verdict = score === null || !rightOrWrong ? "" : score ? "right" : "wrong";
    return [h("dt", {}, run.name), h("dd", { class: verdict }, texts[run.answers[i]] || "(empty)",
      score !== null && !rightOrWrong && h("small", {}, ` ${judge.name} ${score}`))];
  }

  function sample(i, shown) {
    const pictured = shown.filter((run) => run.pictures?.[i] !== undefined);
    return h("li", {},
      h("p", { class: "question" }, texts[data.questions[i]] || data.ids[i]),
      h("small", {}, [`id ${data.ids[i]}`, texts[data.recordings[i]], ...data.tagSets[shown[0].tags[i]]].join(" · ")),
      h("dl", {}, h("dt", {}, "Truth"), h("dd", {}, texts[data.targets[i]]), shown.map((run) => answer(run, i))),
      pictured.length > 0 && h("div", { class: "frames" }, pictured.map((run) =>
        h("figure", {}, h("div", { class: "scroll" }, h("img", { src: data.pictures[run.pictures[i]], alt: `Frames of ${data.ids[i]}` })),
          h("figcaption", {}, `What ${run.name} saw`)))));
  }

  function draw() {
    const shown = [runs[state.run], runs[state.against]].filter(Boolean);
    const tagged = data.tagSets.map((tags) => !state.tag || tags.includes(state.tag));
    const found = texts.map((text) => !state.search || text.toLowerCase().includes(state.search));
    const fields = [data.questions, data.targets, data.recordings, ...shown.map((run) => run.answers)];
    const fitting = [...data.ids.keys()].filter((i) =>
      tagged[shown[0].tags[i]] && (fields.some((field) => found[field[i]]) || data.ids[i].toLowerCase() === state.search));
    const tests = filters(...shown);
    if (!tests[state.outcome]) state.outcome = "All";
    outcomes.replaceChildren(...Object.entries(tests).map(([outcome, test]) =>
      choice([outcome, " ", h("small", {}, thousands(fitting.filter(test).length))], outcome === state.outcome, () => change({ outcome }))));

    const pictured = (i) => shown.some((run) => run.pictures?.[i] !== undefined);
    const chosen = fitting.filter(tests[state.outcome]).sort((a, b) => pictured(b) - pictured(a));
    const [first, last] = [state.page * PAGE, Math.min((state.page + 1) * PAGE, chosen.length)];
    list.replaceChildren(...chosen.slice(first, last).map((i) => sample(i, shown)));
    const turn = (label, by, possible) =>
      h("button", { disabled: possible ? null : "", onclick: () => (change({ page: state.page + by }), outcomes.scrollIntoView({ block: "nearest" })) }, label);
    pager.replaceChildren(turn("Previous", -1, first > 0),
      chosen.length ? `${thousands(first + 1)}–${thousands(last)} of ${thousands(chosen.length)}` : "No sample fits",
      turn("Next", 1, last < chosen.length));
  }

  function menu(label, key, options) {
    const items = options.map(([value, text]) => h("option", { selected: value === state[key] ? "" : null }, text));
    const onchange = (event) => change({ [key]: options[event.target.selectedIndex][0] });
    return h("label", {}, label, h("select", { name: key, onchange }, items));
  }

  const names = runs.map((run, i) => [i, run.name]);
  const tags = board.slices.slice(1).map(({ name }) => [name, name]);
  const oninput = (event) => change({ search: event.target.value.trim().toLowerCase() });
  const controls = h("div", { class: "controls" },
    menu("Run", "run", names), menu("Against", "against", [[-1, "nothing"], ...names]),
    tags.length > 0 && menu("Type", "tag", [["", "all"], ...tags]),
    h("label", {}, "Search", h("input", { type: "search", placeholder: "words or an id", oninput })));
  const about = [
    data.ids.length < board.n && `A random ${thousands(data.ids.length)} of the ${thousands(board.n)} samples.`,
    data.pictures.length
      ? "Samples with frames come first. A second row of frames outlines the patches that the model selected."
      : "To see what the models saw, make the page with --frames.",
  ];
  draw();
  return card("samples", "Samples", about.filter(Boolean).join(" "), controls, outcomes, list, pager);
}
