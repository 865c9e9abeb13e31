"""The social task models: the official functions, and the same answers in any batch."""

import json
import shutil
import time

import numpy as np
import pytest
import torch

import harness
from baselines.social import ragged
from baselines.social.bilstm import FaceEncoder
from harness import registry
from harness.benchmarks.lam import Window
from harness.errors import HarnessError, UsageError
from harness.media.audio import log_mel
from harness.media.faces import Faces
from harness.media.store import MediaStore
from harness.samples import Query
from harness.settings import resolve
from harness.synthetic.encode import write_video
from tests.parity import build, case, load_official


def small(name):
    entry = registry.model(name)
    torch.manual_seed(0)
    model = entry.load()(resolve(entry.load().Settings, entry.small), {}).eval()
    # Fresh norms map zero to zero, which would hide a leak through the gaps between samples.
    for name, tensor in model.named_parameters():
        if name.endswith(("bias", "shift")):
            tensor.data.normal_(0, 0.3)
    return model


def official(name, case_name, tmp_path, data):
    parity = case(case_name)
    model = load_official(name, build(parity["weights"]), tmp_path, data=data)
    return model, build(parity["inputs"]), build(parity["outputs"])


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


@torch.no_grad()
def test_lam_parity(tmp_path, tiny_data):
    model, inputs, outputs = official("lam-bilstm", "lam", tmp_path, tiny_data("lam"))
    features = model.encode({"faces": inputs["video"]})
    assert_close(features[:, :, ::32], outputs["features[:,:,::32]"])
    assert_close(model.logits(features[:, None], [Window(places=tuple(range(7)))] * 2), outputs["logits"])


@torch.no_grad()
def test_ttm_parity(tmp_path, tiny_data):
    model, inputs, outputs = official("ttm-bilstm", "ttm", tmp_path, tiny_data("ttm"))
    mel = torch.from_numpy(np.stack([log_mel(sound) for sound in inputs["audio"].numpy()]))
    chunks = model.encode({"faces": inputs["video"], "mel": mel})
    assert_close(model.voice(mel.unbind())[:, ::16], outputs["audio_embedding[:,::16]"])
    assert_close(model.logits([[chunk] for chunk in chunks], [Query()] * 2), outputs["logits"])
    assert_close(model.taps("ttm")["ttm"].extract({"faces": inputs["video"]})[..., ::64], outputs["features[:,:,::64]"])


@torch.no_grad()
def test_asd_parity_with_both_samples_in_one_batch(tmp_path, tiny_data):
    model, inputs, outputs = official("asd-talknet", "asd", tmp_path, tiny_data("asd"))
    both_senses = model.logits([[track] for track in model.encode(inputs)], [Query()] * 2)[0]
    assert_close(both_senses, outputs["logits"].flatten(0, 1))
    assert_close(model.taps("ttm")["asd"].extract(inputs)[..., ::64], outputs["features[:,:,::64]"])


@pytest.fixture(params=["exact sizes", "sizes rounded up as on a GPU"])
def sizes(request, monkeypatch):
    if request.param != "exact sizes":
        rounded = ragged.rounded
        monkeypatch.setattr(ragged, "rounded", lambda count, device: rounded(count, torch.device("cuda")))


@torch.no_grad()
def test_segments_of_any_lengths_score_as_alone_and_chunks_are_averaged(sizes):
    model = small("ttm-bilstm")
    shapes = [(2, 4), (31, 101), (9, 24), (5, 15)]
    chunks = [{"faces": torch.randn(frames, 3, 32, 32), "mel": torch.randn(rows, 64)} for frames, rows in shapes]
    alone = torch.cat([model.logits([[chunk]], [Query()]) for chunk in chunks])
    together = model.logits([chunks[:1], chunks[1:3], chunks[3:]], [Query()] * 3)
    assert_close(together, torch.stack([alone[0], alone[1:3].mean(0), alone[3]]), 1e-6)


@torch.no_grad()
def test_tracks_of_any_lengths_score_as_alone(sizes):
    model = small("asd-talknet")
    tracks = [[{"faces": 255 * torch.rand(n, 32, 32), "mfcc": 9 * torch.randn(4 * n, 13)}] for n in (2, 19, 1, 8)]
    assert_close(model.logits(tracks, []), torch.cat([model.logits([track], []) for track in tracks], 1), 1e-5)


@torch.no_grad()
def test_black_frames_are_encoded_once_with_the_same_result():
    encoder, encoded = small("lam-bilstm").faces, []
    pixels = torch.randint(256, (6, 32, 32, 3), dtype=torch.uint8)
    pixels[[1, 2, 4, 5]] = 0
    pixels[4, 9, 9, 1] = 1
    faces = Faces().finish(pixels)
    expected = encoder.output(encoder.trunk(faces))
    encoder.trunk.register_forward_hook(lambda module, inputs, output: encoded.extend(output))
    assert_close(encoder(faces), expected, 1e-6)
    assert len(encoded) == 4


@torch.no_grad()
@pytest.mark.parametrize("name", ["ttm-bilstm", "asd-talknet"])
def test_half_precision_stays_close(name):
    model = small(name)
    faces = torch.randn(9, 3, 32, 32) if name == "ttm-bilstm" else 255 * torch.rand(9, 32, 32)
    encoded = [[{"faces": faces, "mel": torch.randn(27, 64), "mfcc": 9 * torch.randn(36, 13)}]]
    (exact,) = model.predict(encoded, [Query(frames=9)])
    with torch.autocast("cpu", torch.float16):
        (half,) = model.predict(encoded, [Query(frames=9)])
    assert half.value == pytest.approx(exact.value, abs=0.005)


def test_confident_answers_do_not_become_ties():
    first, second = small("ttm-bilstm").decide(torch.tensor([[0.0, 20], [0, 21]]), [])
    assert first.value < second.value < 1


@pytest.mark.parametrize("weight", [0, 1])
def test_both_classes_must_count_in_the_loss(weight):
    with pytest.raises(UsageError, match="positive_weight"):
        resolve(registry.model("ttm-bilstm").load().Settings, {"positive_weight": weight})


def test_a_task_without_faces_cannot_tap_them():
    with pytest.raises(UsageError, match="another auxiliary for pnr"):
        small("lam-bilstm").taps("pnr")


def test_each_lam_test_face_is_encoded_once(workspace, tiny_data, tmp_path, monkeypatch):
    data = shutil.copytree(tiny_data("lam"), tmp_path / "data")
    track = next(data.glob("v2/social_test/videos_challenge/*/*"))
    crop = next(track.iterdir())
    for frame in range(10, 150):
        shutil.copy(crop, track / f"{frame:05}_copy{frame}.jpg")
    harness.train("lam-bilstm", "train", data=data, settings={"epochs": 1})
    counts, forward = [], FaceEncoder.forward
    monkeypatch.setattr(FaceEncoder, "forward", lambda m, x: counts.append(x.shape[:-3].numel()) or forward(m, x))
    harness.run("lam-bilstm", "test", data=data, batch_size=20)
    assert sum(counts) == len(list(data.glob("v2/social_test/videos_challenge/*/*/*.jpg")))


def test_long_overrunning_faceless_and_silent_segments_are_all_scored(workspace, tiny_data, tmp_path):
    data = shutil.copytree(tiny_data("ttm"), tmp_path / "data")
    checkpoint = harness.train("ttm-bilstm", "train", data=data, settings={"epochs": 1}).path
    write_video(data / "v2" / "clips" / "mute.mp4", np.full((310, 32, 32, 3), 99, np.uint8))
    boxes = [{"frame": frame, "x": 2, "y": 2, "width": 20, "height": 20} for frame in (1, 312)]
    spans = [("1", 1, 305, "0"), ("1", 300, 320, None), ("-1", 5, 6, None)]
    clip = {
        "clip_uid": "mute",
        "persons": [{"person_id": "1", "tracking_paths": [{"track_id": "track_0", "track": boxes}]}],
        "social_segments_talking": [
            dict(zip(("person", "start_frame", "end_frame", "target"), span, strict=True)) for span in spans
        ],
    }
    annotations = {"videos": [{"video_uid": "v", "clips": [clip]}]}
    (data / "v2" / "annotations" / "av_val.json").write_text(json.dumps(annotations))
    with pytest.raises(HarnessError, match=r"mute\.mp4 has no sound"):
        harness.run("ttm-bilstm", "val", data=data, checkpoint=checkpoint)
    run = harness.run("ttm-bilstm", "val", data=data, checkpoint=checkpoint, settings={"allow_silence": True})
    assert run.record.n == 3 and np.isfinite(run.metrics["map"])


def test_training_decodes_each_face_once_however_many_workers_read(workspace, tiny_data, monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("harness.media.store.core_count", lambda: 4)
    decoded = []

    def decode(store, view, unit, draw):
        decoded.append(unit)
        time.sleep(0.02)
        return view.load(unit, draw)

    monkeypatch.setattr(MediaStore, "decode", decode)
    harness.train("lam-bilstm", data=tiny_data("lam"), settings={"epochs": 4})
    assert len(decoded) == len(set(decoded)) > 0
