"""The manual's commands parse and run as written, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest
import tomli_w
import typer
from markdown_it import MarkdownIt

import harness
from harness import registry
from harness.benchmarks.base import SYNTHETIC_MARK
from harness.cli import app
from harness.synthetic.workspace import write_config

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "examples/README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
DEMOS = [entry for entry in registry.benchmarks().values() if entry.demo]

# Every shell and Python block is run, apart from these programs. The `harness` command that `srun` would start runs
# as one process. The workflow in snapshots.md needs GitHub, so its commands are only parsed.
NOT_RUN = {
    "make": "installs packages",
    "source": "activates that installation",
    "pip": "installs packages",
    "sudo": "installs a system package",
    "ego4d": "downloads licensed data",
    "python": "downloads WordNet",
    "srun": "needs Slurm",
    "scontrol": "needs Slurm",
    "head": "reads the output of scontrol",
}
# What a page takes to have been done.
BEFORE = {
    "README.md": "harness demo",
    **dict.fromkeys(
        ["examples/README.md", "docs/translators.md"],
        "for model in pnr-i3d oscc-i3d; do harness train --model $model --data EGO4D; done",
    ),
    "docs/clusters.md": "harness train --model mfas --split indirect --runs shared",
    "docs/commands.md": "harness demo .",
    "docs/snapshots.md": "harness run --model most-likely --split indirect",
    "docs/statistics.md": "harness demo .",
    "docs/submitting.md": "for model in pnr-i3d oscc-i3d translator-pnr; do harness train --model $model; done;"
    "harness run --model pnr-i3d --split val",
    "docs/tables.md": "harness demo .",
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def inline(page):
    return [child for token in tokens(page) for child in token.children or []]


def script(block):
    """The shell commands in a fenced block."""
    prompts = {"sh": "", "bash": "", "console": r"\$ ", "yaml": " *- run: "}
    return "\n".join(re.findall(f"(?m)^{prompts[block.info]}(.*)", block.content)) if block.info in prompts else ""


def commands(text):
    """Each command's words, as bash expands them. Nothing is run: every program is a function that prints them."""
    # One write for each command, as those of a pipeline run at the same time.
    stubs = [f'{name}() {{ printf "%s\\0" {name} "$@" END >&3; }}' for name in ("harness", "cd", "cp", *NOT_RUN)]
    program = "\n".join(["set -e; PATH=/nowhere; exec 3>&1", *stubs, text])
    printed = subprocess.run(["bash", "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = [line.split("\0") for line in printed.split("\0END\0")[:-1]]
    return [words[words.index("harness") :] if words[0] == "srun" else words for words in lines]


def test_the_commands_of_a_pipeline_are_read_apart():
    assert (
        sorted(commands("scontrol show | head -n 1\n" * 50)) == [["head", "-n", "1"]] * 50 + [["scontrol", "show"]] * 50
    )


def parse(words):
    command = typer.main.get_command(app).commands[words[1]]
    command.make_context(words[1], words[2:])


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    for block in tokens(ROOT / page):
        for words in commands(script(block)) if block.type == "fence" else []:
            if words[0] == "harness":
                parse(words)


@pytest.mark.parametrize("page", PAGES)
def test_commands_named_in_the_text_exist_with_their_options(page):
    known = typer.main.get_command(app).commands
    for span in inline(ROOT / page):
        if span.type == "code_inline" and (named := re.match(r"harness ([a-z]+)", span.content)):
            options = {name for each in known[named[1]].params for name in (*each.opts, *each.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", span.content)) <= options | {"--help"}, span.content


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for link in filter(None, (span.attrs.get("href") or span.attrs.get("src") for span in inline(ROOT / page))):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = (ROOT / page).parent / (file or Path(page).name)
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def anchors(page):
    found = tokens(page)
    headings = (found[number + 1].content for number, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_links_every_page():
    linked = {span.attrs.get("href") for span in inline(ROOT / "README.md")}
    assert {page for page in PAGES if page.startswith("docs/")} <= linked


def test_the_catalogue_is_fresh(capsys):
    runpy.run_path(str(ROOT / "docs/catalogue.py"))
    assert capsys.readouterr().out == (ROOT / "docs/catalogue.md").read_text(), "run `make results`"


def quick_workspace(folder, tiny_data):
    """What `harness demo` starts by writing, but with the tiny data and one epoch."""
    write_config(folder)
    header, text = (folder / "harness.toml").read_text().split("\n", 1)
    config = tomllib.loads(re.sub(r"(?m)^epochs = \d+", "epochs = 1", text))
    for model in config["models"].values():
        # One EgoVLPv2.pth has to fit on both benchmarks.
        model.get("qaego4d", {}).pop("width", None)
    (folder / "data").mkdir()
    for data in {tiny_data(entry.name) for entry in DEMOS}:
        (folder / "data" / data.name).symlink_to(data)
    (folder / "harness.toml").write_text(f"{header}\n{tomli_w.dumps(config | {'workers': 0})}")


def stand_ins(page, tiny_data):
    """For each file or folder that the manual asks its reader to bring, a function that makes one at a path."""
    from tests import tiny_vlm

    def copy(source):
        # Without their mark, synthetic data take the paths that a real download does.
        tree = partial(shutil.copytree, ignore=shutil.ignore_patterns(SYNTHETIC_MARK))
        return partial(tree if source.is_dir() else shutil.copy, source)

    def trained(model, benchmark, *before):
        def make(path):
            for name in (*before, model):
                checkpoint = harness.train(name, benchmark=benchmark if name == model else None, runs="elsewhere")
            shutil.copy(checkpoint.path, path)

        return make

    def guesses(benchmark, split):
        return dict.fromkeys(harness.dataset(benchmark, split)["id"], "yes")

    def predictions(path):
        path.write_text("id,prediction\n" + "".join(f"{id},yes\n" for id in guesses("egotaskqa", "indirect")))

    def own_table(path):
        rows = [
            f"{clip},What is {number}?,yes,{split}"
            for split, clip in zip(("train", "val"), clips, strict=True)
            for number in (1, 2)
        ]
        path.write_text("\n".join(["video,question,answer,split", *rows]))

    def own_clips(path):
        path.mkdir()
        for name, clip in zip("ab", clips, strict=True):
            shutil.copy(clip, path / f"{name}.mp4")

    questions = tiny_data("egotaskqa")
    clips = sorted(questions.glob("qa_videos/*"))[:2]
    return {
        **dict.fromkeys(["demo", "trial"], lambda path: quick_workspace(path, tiny_data)),
        **dict.fromkeys(["DIR", "EGOTASKQA", "egotaskqa"], copy(questions)),
        "ROOT": copy(tiny_data("qaego4d" if "qaego4d" in page else "pnr")),
        "qaego4d": copy(tiny_data("qaego4d")),
        "EGO4D": copy(tiny_data("pnr")),
        "EGOSCHEMA": copy(tiny_data("egoschema")),
        "EgoVLPv2.pth": trained("egovlpv2", "qaego4d"),
        "egovlp.pth": trained("egovlp", "qaego4d"),
        "ts_oscc.ckpt": trained("oscc-i3d", "oscc"),
        "kinetics_slowfast8x8.ckpt": trained("ar-slowfast", "ar"),
        "ROOT/v2/lta_models/kinetics_slowfast8x8.ckpt": trained("ar-slowfast", "ar"),
        "ROOT/v2/lta_models/lta_slowfast_trf_v2.ckpt": trained("lta-slowfast", "lta", "ar-slowfast"),
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": lambda path: tiny_vlm.save("qwen2_vl", path),
        "examples": copy(ROOT / "examples"),
        "answers.json": copy(tiny_data("qaego4d") / "answers.json"),
        "answers-of-mine.json": lambda path: path.write_text(json.dumps(guesses("qaego4d", "test"))),
        "predictions.csv": predictions,
        "runs/RUN": lambda path: harness.run("most-likely", "indirect").folder.rename(path),
        "clip.mp4": copy(clips[0]),
        "clips": own_clips,
        "questions.csv": own_table,
    }


@pytest.fixture
def shell(tmp_path, monkeypatch, tiny_data, cli):
    """Runs shell text in a quick workspace, and gives the last command's output."""
    quick_workspace(tmp_path, tiny_data)
    monkeypatch.chdir(tmp_path)

    def run(text):
        printed = ""
        for program, *arguments in commands(text):
            if program == "cd":
                monkeypatch.chdir(*arguments)
            elif program == "cp" or "--gpus" in arguments:
                start = [program] if program == "cp" else [sys.executable, "-m", program]
                subprocess.run([*start, *arguments], check=True)
            elif program == "harness":
                result = cli(*arguments)
                assert result.code == 0, f"harness {shlex.join(arguments)}\n{result.out}{result.err}"
                printed = result.out
        return printed

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_as_written(page, shell, tmp_path, monkeypatch, tiny_data):
    found = tokens(ROOT / page)
    code = BEFORE.get(page, "") + "".join(token.content for token in found if token.type == "fence")
    for name, make in stand_ins(page, tiny_data).items():
        if name in code:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            make(Path(name))
    shell(BEFORE.get(page, ""))

    prose, variables = "", {}
    for token in found:
        if token.type == "heading_open":
            monkeypatch.chdir(tmp_path)
        elif token.type == "inline":
            prose = token.content
        elif token.type == "fence" and (file := re.search(r"Save\sthis\sas\s`(.+)`:$", prose)):
            Path(file[1]).write_text(token.content)
        elif token.info == "python":
            exec(token.content, variables)
        elif token.type == "fence" and token.info != "yaml":
            shell(script(token))


@pytest.mark.slow
def test_each_demo_ends_with_a_command_that_works(shell, tmp_path, monkeypatch):
    for name in [*(entry.name for entry in DEMOS), "all"]:
        monkeypatch.chdir(tmp_path)
        hint = shell(f"harness demo . --benchmark {name}").rpartition("Next:")[2]
        assert f" on {name.replace('all', 'egotaskqa')} " in shell(hint)
