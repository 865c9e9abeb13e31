from pathlib import Path

import numpy as np
import pytest
import torch

import harness
from baselines.vlm.generation import SHARING, Prefix
from baselines.vlm.model import Prompting, VideoLanguageModel
from harness.errors import HarnessError, UsageError
from harness.files import read_json, write_json
from harness.samples import Query
from harness.settings import resolve
from harness.synthetic.encode import write_video
from perf.vlm import SOURCE, our_answers, plain_answers, watch
from tests import tiny_vlm

QUERIES = [
    Query("What is on the table?"),
    Query("Why?"),
    Query("Which hand holds the knife?", ("the left", "the right")),
]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Of two shapes and lengths, so that their prefixes differ in length."""
    folder, rng = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    for name, shape in {"wide": (12, 16, 48), "small": (3, 16, 16)}.items():
        write_video(folder / f"{name}.mp4", rng.integers(0, 256, (*shape, 3), np.uint8), fps=10)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_vlm.save("qwen2_vl", tmp_path_factory.mktemp("model"))


def load(folder, max_new_tokens=8, **settings):
    settings = Prompting(source=str(folder), frames=4, max_new_tokens=max_new_tokens, **settings)
    return VideoLanguageModel(settings, VideoLanguageModel.prepare(settings, None)).eval()


@pytest.mark.parametrize("architecture", [*sorted(SHARING), "sliding_window", "question_first"])
@torch.inference_mode()
def test_answers_are_those_of_a_plain_loop(architecture, clips, tmp_path):
    model = load(tiny_vlm.save(architecture, tmp_path))
    views = [watch(model, clip) for clip in clips]
    expected = plain_answers(model, views, QUERIES)
    assert len(set(expected)) >= 4, "the answers must depend on the question and the video"
    assert our_answers(model, views, QUERIES) == expected
    assert isinstance(model.encode(views[0])[0], Prefix) == (architecture in SHARING)
    with torch.autocast("cpu", torch.float16):
        halved = our_answers(model, views, QUERIES)
    assert np.mean(np.equal(halved, expected)) >= 0.5, "rounding may change a close answer, but not most"


@torch.inference_mode()
def test_a_prefix_serves_later_batches_unchanged(folder, clips):
    model = load(folder)
    encoded = model.encode(watch(model, clips[0]))
    together = model.predict([encoded] * len(QUERIES), QUERIES)
    assert [model.predict([encoded], [query])[0] for query in QUERIES] == together


@torch.inference_mode()
def test_a_question_that_spells_a_control_token_is_text(folder, clips):
    queries = [Query("What is <|video_pad|> or {choices}?<end>")]
    shared, plain = load(folder), load(folder, share_prefix=False)
    views = [watch(shared, clips[0])]
    assert our_answers(shared, views, queries) == our_answers(plain, views, queries)


@torch.inference_mode()
def test_an_overflow_is_no_answer(folder, clips):
    model = load(folder)
    model.network.lm_head.weight[5] = torch.nan
    with pytest.raises(FloatingPointError):
        our_answers(model, [watch(model, clips[0])], QUERIES)


@torch.inference_mode()
def test_bfloat16_weights_answer_under_any_autocast(folder, clips):
    model = load(folder, dtype="bfloat16")
    views = [watch(model, clips[0])]
    with torch.autocast("cpu", torch.float16):
        under_autocast = our_answers(model, views, QUERIES)
    assert under_autocast == our_answers(model, views, QUERIES)


@torch.inference_mode()
def test_a_models_own_way_of_caching_changes_no_answer(folder, clips, tmp_path):
    path = tiny_vlm.save("qwen2_vl", tmp_path) / "generation_config.json"
    write_json(path, read_json(path) | {"cache_implementation": "static", "return_dict_in_generate": True})
    usual, unusual = load(folder), load(tmp_path)
    views = [watch(usual, clips[0])]
    assert our_answers(unusual, views, QUERIES) == our_answers(usual, views, QUERIES)


def test_frames_that_the_processor_refuses_are_explained(clips, tmp_path, workspace, cli):
    source = tiny_vlm.save("qwen3_vl", tmp_path / "model")
    assert "--set frames" in cli("ask", clips[0], "Why?", "--model", f"hf:{source}", "--set", "frames=1").err


def test_other_weights_in_one_folder_are_another_model(tmp_path):
    settings = Prompting(source=str(tmp_path))
    pins = []
    for seed in (0, 0, 1):
        tiny_vlm.save("qwen2_vl", tmp_path, seed)
        pins.append(VideoLanguageModel.prepare(settings, None))
    assert pins[0] == pins[1] != pins[2]


def test_a_folder_without_all_its_weights_is_refused(tmp_path):
    from safetensors.torch import load_file, save_file

    path = tiny_vlm.save("qwen2_vl", tmp_path) / "model.safetensors"
    save_file({name: value.clone() for name, value in load_file(path).items() if "up_proj" not in name}, path)
    with pytest.raises(HarnessError, match=r"lacks the weights .*up_proj"):
        load(tmp_path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(HarnessError, match="Cannot load hf:"):
        load(tmp_path)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(HarnessError, match="Cannot load hf:"):
        load(tmp_path)


def test_the_prompt_is_a_setting():
    settings = resolve(Prompting, {"choice_prompt": r"{question}\n{choices}\nReply as {'letter': ...}"})
    assert settings.text(Query("{choices}?", ("x", "y"))) == "{choices}?\nA. x\nB. y\nReply as {'letter': ...}"
    with pytest.raises(UsageError, match="must hold"):
        resolve(Prompting, {"prompt": "Describe the video."})


def test_a_run_records_its_prompt_and_reports_replies_that_name_no_choice(folder, tiny_data, workspace):
    options = {"benchmark": "egoschema", "data": tiny_data("egoschema"), "settings": {"frames": 2, "max_new_tokens": 4}}
    run = harness.run(f"hf:{folder}", "val", **options)
    assert run.record.settings["frames"] == 2
    assert run.record.start.startswith("files ")
    assert run.record.settings["choice_prompt"] == Prompting().choice_prompt
    assert "name no single choice" in run.record.remarks[0]
    assert harness.run(f"hf:{folder}", "val", runs="alone", batch_size=1, **options).lines == run.lines


def test_ask(folder, clips, workspace, cli):
    result = cli("ask", clips[0], QUERIES[0].text, "--model", f"hf:{folder}", "--set", "frames=4", "--json")
    model = load(folder, max_new_tokens=Prompting().max_new_tokens)
    assert [result.json["answer"]] == plain_answers(model, [watch(model, clips[0])], QUERIES[:1])


@pytest.mark.slow
@pytest.mark.hub
def test_smolvlm_tells_colours_apart(workspace):
    for colour, value in {"red": (230, 20, 20), "blue": (20, 20, 230)}.items():
        write_video(Path(f"{colour}.mp4"), np.full((4, 64, 64, 3), value, np.uint8))
    Path("q.csv").write_text("video,question,answer\nred.mp4,What colour is it?,red\nblue.mp4,What colour is it?,blue")
    run = harness.run(f"hf:{SOURCE}", "test", benchmark="q.csv", protocol="free-text", settings={"frames": 1})
    assert run.metrics == {"accuracy": 100}
