"""`export`, `validate`, and `score` of a submission."""

import codecs
import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.errors import HarnessError, UsageError
from harness.workspace import Workspace

pytestmark = pytest.mark.usefixtures("workspace")

ANSWERS = {
    "ttm": lambda i: 1 / (i + 3),
    "lam": lambda i: 1 / (i + 3),
    "pnr": lambda i: 60.5 + i,
    "oscc": lambda i: i % 2 == 0,
    "lta": lambda i: {"verb": [[(i + k + z) % 4 for z in range(20)] for k in range(5)], "noun": [[i % 3] * 20] * 5},
    "egoschema": lambda i: i % 5,
}


@pytest.fixture
def scored(tiny_data, tmp_path):
    def make(benchmark, split="test", answer=None, data=None, **options):
        data, answer = data or tiny_data(benchmark), answer or ANSWERS[benchmark]
        samples = Workspace.open().benchmark(benchmark, data).samples(split)
        path = tmp_path / "mine.jsonl"
        path.write_text("\n".join(json.dumps({"id": s.id, "prediction": answer(i)}) for i, s in enumerate(samples)))
        return harness.score(path, benchmark, split, data=data, **options)

    return make


@pytest.mark.parametrize("benchmark", ANSWERS)
def test_a_test_run_exports_and_validates(benchmark, scored, cli):
    run = scored(benchmark)
    exported = cli("export", "mine", "--out", "submit.json")
    assert exported.code == 0
    assert "https://" in exported.out
    checked = cli("validate", "submit.json", "--benchmark", benchmark, "--data", run.record.data, "--json")
    assert (checked.code, checked.json["valid"], checked.json["n"]) == (0, True, run.record.n)


@pytest.mark.parametrize("benchmark", ANSWERS)
def test_a_rehearsal_scores_as_its_run(benchmark, scored):
    run = scored(benchmark, "val")
    exported = harness.export(run, "submit.json")
    assert exported.upload is None
    assert harness.validate(exported.path, benchmark, "val", data=run.record.data).valid
    again = harness.score(exported.path, benchmark, "val", data=run.record.data)
    assert (again.metrics, again.lines) == (run.metrics, run.lines)


def test_real_data_is_sent_to_its_server(scored, tiny_data, tmp_path, cli):
    shutil.copytree(tiny_data("pnr") / "v2/annotations", tmp_path / "ego4d/v2/annotations")
    run = scored("pnr", data=tmp_path / "ego4d")
    result = cli("export", str(run.folder), "--out", "submit.json")
    assert "Upload it at https://eval.ai/web/challenges/challenge-page/1622/overview" in result.out


def test_ttm_has_a_row_for_each_face_picture(scored, tiny_data):
    rows = json.loads(harness.export(scored("ttm"), "submit.json").path.read_text())["results"]
    pictures = tiny_data("ttm").glob("**/final_test_data/*/face/*.jpg")
    assert sorted((r["video_id"], r["frame_id"]) for r in rows) == sorted((p.parts[-3], p.stem) for p in pictures)


def test_lam_has_a_row_for_each_face_picture(scored, tiny_data):
    rows = json.loads(harness.export(scored("lam"), "submit.json").path.read_text())["results"]
    pictures = tiny_data("lam").glob("**/videos_challenge/*/*/*.jpg")
    assert sorted((r["video_id"], r["track_id"], r["unique_id"]) for r in rows) == sorted(
        (*p.parts[-3:-1], p.stem[6:]) for p in pictures
    )


def test_official_pnr_files_also_answer_windows_without_a_change(scored):
    run = scored("pnr", "val", answer=lambda i: 80)
    windows = Workspace.open().benchmark("oscc", run.record.data).samples("val")
    assert len(windows) > run.record.n
    Path("all.json").write_text(json.dumps([{"unique_id": s.id, "pnr_frame": 80} for s in windows]))
    assert harness.score("all.json", "pnr", "val", data=run.record.data).metrics == run.metrics


def test_official_lta_files_begin_earlier_in_each_clip(scored):
    run = scored("lta")
    path = harness.export(run, "submit.json").path
    document = json.loads(path.read_text())
    key, value = next(iter(document.items()))
    for position, valid in ((3, True), (99, False)):
        path.write_text(json.dumps(document | {f"{key.rpartition('_')[0]}_{position}": value}))
        assert harness.validate(path, "lta", data=run.record.data).valid is valid


def test_seconds_are_neither_passed_nor_scored(scored, cli):
    run = scored("pnr", "val", answer=lambda i: 2.5)
    assert "look like seconds" in harness.export(run, "submit.json").notes[0]
    for command in ("validate", "score"):
        result = cli(command, "submit.json", "--benchmark", "pnr", "--split", "val", "--data", run.record.data)
        assert result.code == 1
        assert "look like seconds" in result.out + result.err


def test_a_byte_order_mark_is_scored_but_not_fit_to_upload(scored):
    run = scored("oscc", "val")
    path = harness.export(run, "submit.json").path
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())
    assert harness.score(path, "oscc", "val", data=run.record.data).metrics == run.metrics
    assert "byte order mark" in harness.validate(path, "oscc", "val", data=run.record.data).errors[0]
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    assert harness.score(path, "oscc", "val", data=run.record.data).metrics == run.metrics
    with pytest.raises(HarnessError, match="UTF-8"):
        harness.validate(path, "oscc", "val", data=run.record.data)


def test_a_repeated_key_does_not_hide_behind_the_json_reader(scored):
    run = scored("egoschema", "val")
    path = harness.export(run, "submit.json").path
    path.write_text(f'{{"{run.lines[0].id}": 4, {path.read_text()[1:]}')
    assert "repeated" in harness.validate(path, "egoschema", "val", data=run.record.data).errors[0]
    with pytest.raises(HarnessError, match="repeated"):
        harness.score(path, "egoschema", "val", data=run.record.data)


def test_egoschema_goes_to_kaggle_as_a_table(scored):
    run = scored("egoschema", "val")
    path, data = harness.export(run, "submit.csv").path, run.record.data
    assert path.read_text().splitlines() == ["q_uid,answer", *(f"{line.id},{line.prediction}" for line in run.lines)]
    assert harness.validate(path, "egoschema", "val", data=data).valid
    path.write_text(path.read_text().replace(",", ";"))
    assert harness.score(path, "egoschema", "val", data=data).metrics == run.metrics
    assert "with a comma" in harness.validate(path, "egoschema", "val", data=data).errors[0]
    path.write_text("q_uid,answer\nlonely\n")
    with pytest.raises(HarnessError, match="line 2: 'lonely' has no 'answer'"):
        harness.score(path, "egoschema", "val", data=data)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("\n", "\r\n") + "\r\n", None),
        (lambda text: text.replace("q_uid,answer", '"q_uid","answer"'), None),
        (lambda text: "\ufeff" + text, "byte order mark"),
        (lambda text: text.replace("q_uid", "Q_UID"), "first line"),
        (lambda text: text + "q_uid,answer\n", "not in this split"),
        (lambda text: text + ",\n", "not in this split"),
        (lambda text: text[:-1] + ",\n", "two cells"),
        (lambda text: text[:-1] + ".0\n", "not a whole number"),
        (lambda text: text.replace("answer\n", "answer\n "), "missing"),
    ],
)
def test_a_table_that_we_can_score_may_still_be_unfit_for_kaggle(scored, change, words):
    run = scored("egoschema", "val")
    path, data = harness.export(run, "submit.csv").path, run.record.data
    path.write_bytes(change(path.read_text()).encode())
    assert harness.score(path, "egoschema", "val", data=data).metrics == run.metrics
    errors = harness.validate(path, "egoschema", "val", data=data).errors
    assert words in errors[0] if words else not errors


def test_a_refused_export_leaves_the_old_file(scored, tmp_path):
    out = tmp_path / "submit.json"
    out.write_text("old")
    unclear = scored("egoschema", answer=lambda i: "either of two" if i == 1 else 0)
    with pytest.raises(HarnessError, match=unclear.lines[1].id):
        harness.export(unclear, out)
    partial = scored("pnr")
    partial.record.status = "running"
    partial.save()
    with pytest.raises(HarnessError, match="partial run"):
        harness.export(partial.folder, out)
    assert out.read_text() == "old"


def test_a_run_with_unreadable_media_is_refused(scored):
    run = scored("pnr")
    predictions = run.folder / "predictions.jsonl"
    predictions.write_text(predictions.read_text().replace("60.5", "null"))
    holed = harness.score(predictions, "pnr", "test", data=run.record.data)
    with pytest.raises(HarnessError, match="could not be read"):
        harness.export(holed, "submit.json")
    assert not Path("submit.json").exists()


def test_export_checks_the_annotations_and_spares_them(scored, tiny_data, tmp_path):
    folder = shutil.copytree(tiny_data("pnr") / "v2/annotations", tmp_path / "ego4d/v2/annotations")
    run, annotations = scored("pnr", data=tmp_path / "ego4d"), folder / "fho_oscc-pnr_test_unannotated.json"
    for precious in (annotations, run.folder / "run.json"):
        with pytest.raises(UsageError, match="would be lost"):
            harness.export(run, precious)
    document = json.loads(annotations.read_text())
    annotations.write_text(json.dumps({"clips": document["clips"][1:]}))
    with pytest.raises(HarnessError, match="other test annotations"):
        harness.export(run, "submit.json")


def test_wrong_usage(scored, cli):
    scored("pnr")
    assert cli("export", "mine", "--out", "submit.zip").code == 2
    assert cli("validate", "submit.json", "--benchmark", "egotaskqa").code == 2
    scored("pnr", seed=1)
    result = cli("export", "mine", "--out", "submit.json")
    assert result.code == 2
    assert "several seeds" in result.err
