import csv
import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

import harness
from harness.benchmarks.base import SYNTHETIC_MARK
from harness.files import write_jsonl
from harness.hashing import file_digest
from harness.reporting.cited import cited_only
from harness.reporting.formats import as_markdown, one_line
from harness.reporting.grid import Block, Cell, Heading, Table
from harness.workspace import Workspace
from perf.analysis import scored, write_questions

N = 400
AWKWARD = ["a_b & 50%", "<script>", "x|y", "=1+1", r"\input{x} $#^~", "[a](b) *c* `d`", "é 中 --"]


@pytest.fixture
def data(workspace):
    write_questions(workspace / "questions", N, recordings=40)
    return workspace / "questions"


def right(share, seed=0, count=N):
    return np.random.default_rng(seed).random(count) < share


def markdown_cells(text):
    page = ElementTree.fromstring(f"<p>{MarkdownIt('commonmark').enable('table').render(text)}</p>")
    return ["".join(cell.itertext()) for cell in page.iter() if cell.tag in ("td", "th")]


def test_the_committed_tables_are_current(workspace):
    harness.table().check(Path(__file__).parents[1] / "results")


def test_a_folder_without_runs_is_named(workspace, cli):
    result = cli("table", "--format", "tex")
    assert (str(workspace / "runs") in result.err, r"\toprule" in result.out) == (True, True)


def test_every_published_row_is_cited(workspace):
    frame = harness.table().frame
    assert set(frame["origin"]) == {"cited", "cited only"}
    overall = frame.query("slice == 'all' and metric in ('accuracy', 'error_s', 'ed_verb') and layout == 'main'")
    assert overall.groupby(["benchmark", "split"]).size().to_dict() == {
        ("egotaskqa", "direct/test"): 11,
        ("egotaskqa", "indirect/test"): 12,
        ("qaego4d", "test"): 16,
        ("ttm", "test"): 3,
        ("pnr", "test"): 5,
        ("pnr", "val"): 3,
        ("lta", "test"): 4,
    }
    assert set(cited_only()) == {"clipbert", "cmcir", "justask", "video-swin", "svit", "video-clip", "mlp-mixer"}


def test_bold_and_deltas_come_from_the_numbers(workspace, cli):
    # The paper prints +0.42 in this row, against a runner-up.
    assert "| 29.61 | **38.47** | 29.71 | 29.09 | <ins>30.13</ins> | -8.34 |" in cli("table").out
    places = harness.table(benchmark="pnr", split="test").frame.set_index("model")["place"]
    assert places[["translator-pnr", "svit", "video-swin", "pnr-center"]].tolist() == [1, 2, 2, 4]
    assert "| 17.34 | +7.17 |" in cli("table", "--ours", "cmcir", "--split", "direct", "--layout", "slices").out


def test_seeds_intervals_marks_and_ranks(data):
    runs = [scored(data, "mfas", right(0.8, seed), seed=seed) for seed in range(3)]
    scored(data, "mfas-no-ha", right(0.79, 5)), scored(data, "mfas-no-ps", right(0.4, 6))
    tables = harness.table(layout="ablation", cited=False)
    rows = tables.frame.query("slice == 'all'").set_index("method")
    scores = [run.metrics["accuracy"] for run in runs]
    assert rows.loc["mfas", ["value", "spread"]].tolist() == pytest.approx([np.mean(scores), np.std(scores, ddof=1)])
    assert ((rows["low"] < rows["value"]) & (rows["value"] < rows["high"])).all()
    assert rows[["best_rank", "worst_rank", "significantly_behind"]].T.to_dict("list") == {
        "mfas-no-ha": [1, 2, False],
        "mfas-no-ps": [3, 3, True],
        "mfas": [1, 2, False],
    }
    assert "| mfas-no-ps | ✓ |  | ✓ | measured |" in tables.render("markdown")


def blocks_with(label):
    tables = harness.table(layout="main").tables
    return [
        (table.title, [row[0].text for row in block.rows])
        for table in tables
        for block in table.blocks
        if any(row[0].text == label for row in block.rows)
    ]


def test_only_runs_scored_as_the_paper_join_its_rows(data):
    scored(data, "part", right(0.9), protocol="published")
    write_questions(data, 10_153, recordings=300)
    hits = right(0.9, count=10_153)
    scored(data, "published", hits, protocol="published"), scored(data, "default", hits)
    (data / SYNTHETIC_MARK).touch()
    scored(data, "synthetic", hits, protocol="published")
    assert "MFAS" in blocks_with("published")[0][1]
    assert [blocks_with(name)[0][1] for name in ("part", "default")] == [["part"], ["default"]]
    assert blocks_with("synthetic") == [("Synthetic EgoTaskQA results (Accuracy)", ["synthetic"])]


def test_pnr_joins_the_validation_rows_on_the_windows_with_a_state_change(workspace, tiny_data):
    samples = Workspace.open().benchmark("pnr", tiny_data("pnr")).samples("val")
    write_jsonl(Path("mine.jsonl"), ({"id": s.id, "prediction": s.target.frame - s.target.start + 3} for s in samples))
    run = harness.score("mine.jsonl", "pnr", "val", data=tiny_data("pnr"), protocol="published")
    run.record.synthetic, run.record.n = False, 13_628
    run.save()
    places = harness.table(split="val").frame.set_index("method")["place"]
    assert places[["mine", "EgoT2-s (3 tasks)", "I3D ResNet-50"]].tolist() == [1, 2, 4]


def test_cited_rows_without_question_types_stay_out_of_that_table(workspace, tiny_data):
    samples = Workspace.open().benchmark("qaego4d", tiny_data("qaego4d")).samples("test")
    write_jsonl(Path("mine.jsonl"), ({"id": sample.id, "prediction": "red"} for sample in samples))
    run = harness.score("mine.jsonl", "qaego4d", "test", data=tiny_data("qaego4d"), protocol="published")
    run.record.synthetic, run.record.n = False, 1854
    run.save()
    frame = harness.table().frame
    assert set(frame.query("layout == 'slices'")["method"]) == {"mine"}
    assert not frame.duplicated(["layout", "model", "method", "traits", "metric", "slice"]).any()


def test_a_slice_of_other_samples_for_each_run_is_not_ranked(data):
    def with_tag(name, seed, first):
        run = scored(data, name, right(0.5 + first / 100, seed), seed=seed)
        rows = [replace(row, tags=(*row.tags, "seen")) if i >= first else row for i, row in enumerate(run.rows)]
        write_jsonl(run.folder / "samples.jsonl", rows)
        run.record.slices["seen"] = {"n": N - first}
        run.record.hashes["samples"] = file_digest(run.folder / "samples.jsonl")
        run.save()

    with_tag("a", 0, 10), with_tag("b", 0, 20), with_tag("by-seed", 0, 10), with_tag("by-seed", 1, 20)
    seen = harness.table(layout="slices", cited=False).frame.query("slice == 'seen'")
    assert seen["method"].tolist() == ["b", "a"]
    assert seen[["place", "best_rank"]].isna().all(axis=None)


def test_start_and_unreadable_samples_show_in_every_table(data):
    run = scored(data, "mfas-no-ps", right(0.5))
    run.record.start, run.record.unreadable = "imagenet", 17
    run.save()
    tables = harness.table(cited=False)
    assert [table.layout for table in tables.tables] == ["main", "ablation", "slices"]
    for table in tables.tables:
        assert {"imagenet", "17"} <= {cell.text for block in table.blocks for row in block.rows for cell in row}
    assert "17 unreadable samples" in str(harness.compare(run, run))


def test_an_unavailable_metric_leaves_a_gap(data):
    scored(data, "whole", right(0.5))
    run = scored(data, "lacking", right(0.6))
    run.record.metrics["accuracy"] = None
    run.save()
    assert set(harness.table(cited=False).frame["method"]) == {"whole"}
    assert "lacking" in str(harness.table(cited=False))
    harness.report()


def test_names_stay_text(data, cli):
    for seed, name in enumerate(AWKWARD):
        scored(data, name, right(0.5, seed))
    assert set(AWKWARD) <= set(markdown_cells(cli("table", "--format", "markdown").out))
    methods = {row["method"] for row in csv.DictReader(io.StringIO(cli("table", "--format", "csv").out))}
    assert {"'=1+1", *AWKWARD} - {"=1+1"} <= methods
    assert all(name in cli("table", "--format", "text").out for name in AWKWARD)


@given(st.text(st.sampled_from("\\`*_<>|&~$#[]()!;:-=/ \nab1"), max_size=12))
def test_any_text_survives_markdown(text):
    table = Table("main", "title", [Heading("name")], [Block("", [[Cell(text)]])])
    assert markdown_cells(as_markdown([table])) == ["name", one_line(text).strip()]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and poppler")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx,amssymb"])
def test_the_latex_compiles(packages, data, workspace):
    for seed, name in enumerate([*AWKWARD, AWKWARD[0]]):
        scored(data, name, right(0.9 - seed / 12, seed), seed=seed)
    harness.table().save("ours.tex")
    shutil.copy(Path(__file__).parents[1] / "results/tables.tex", "cited.tex")
    body = r"\pdfpagewidth=60cm\input{ours}\clearpage\input{cited}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    )
    built = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], capture_output=True)
    assert built.returncode == 0, built.stdout.decode(errors="replace")[-2000:]
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert all(name in text for name in ("b & 50%", "<script>", "x|y", "=1+1", r"\input{x}", "(U+4E2D) --", "48.69"))


def test_check_fails_when_the_files_are_stale(data, cli):
    scored(data, "first", right(0.5))
    assert cli("table", "--check").code == 1
    assert cli("table", "--out", "results").code == cli("table", "--check").code == 0
    scored(data, "second", right(0.6))
    stale = cli("table", "--check")
    assert (stale.code, "tables.tex" in stale.err) == (1, True)


@pytest.mark.parametrize(
    "arguments",
    [["--format", "pdf"], ["--layout", "wide"], ["--out", "t.pdf"], ["--benchmark", "tmm"], ["--runs", "nowhere"]],
)
def test_wrong_usage(arguments, workspace, cli):
    assert cli("table", *arguments).code == 2


def test_a_server_score_joins_the_published_rows(workspace, tiny_data, cli):
    samples = Workspace.open().benchmark("ttm", tiny_data("ttm")).samples("test")
    write_jsonl(Path("mine.jsonl"), ({"id": sample.id, "prediction": 0.5} for sample in samples))
    run = harness.score("mine.jsonl", "ttm", "test", data=tiny_data("ttm"))
    assert "synthetic" in cli("attach", "mine", "map=58").err
    run.record.synthetic = False
    run.save()
    assert "harness attach" in cli("table").err
    assert "hidden" in cli("compare", "mine", "mine").err
    assert [cli("attach", "mine", score).code for score in ("map=0.58", "map=580", "map=nan", "bleu=3", "58")] == [
        2
    ] * 5
    assert cli("attach", "mine", "mAP=58.5").code == 0
    rows = harness.table().frame.query("metric == 'map'").set_index("method")
    assert rows.loc["mine", ["origin", "traits", "value", "place"]].tolist() == ["server", "v2", 58.5, 1]
    assert rows.loc["EgoTask Translation", "place"] == 2
    stored = run.folder / "server.json"
    stored.write_text(stored.read_text().replace('"format": 1', '"format": 2'))
    assert "Upgrade" in cli("table").err
