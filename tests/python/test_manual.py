"""Every code block in the pages whose examples need no other files, and every link."""

import gzip
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
#: These run the tests themselves, so it is `.ci/run` that calls them.
TEST_COMMANDS = ["cargo test --release --workspace", "tests/python/run"]


@pytest.fixture
def shell(tmp_path):
    """Runs a command in a folder that has the examples, and small files in place of MNIST's."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    digits = np.loadtxt(ROOT / "examples/data/digits.csv.gz", delimiter=",", dtype=np.uint8)
    for name, array in [("images-idx3", digits[:, :-1].reshape(-1, 8, 8)), ("labels-idx1", digits[:, -1])]:
        header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        (tmp_path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    own = {"PATH": f"{ROOT}/target/release:{os.environ['PATH']}", "MARLIN_PYTHON": sys.executable}
    options = {"cwd": tmp_path, "env": os.environ | own, "text": True, "capture_output": True, "timeout": 200}
    return lambda command, text="": subprocess.run(command, shell=True, input=text, check=False, **options)


PAGES = ["tutorial", "recipes", "language", "matrices", "derivatives", "accuracy", "charts", "networks"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_each_block_runs_and_prints_what_it_shows(page, shell, tmp_path):
    blocks = re.findall(r"(.*?)^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert len(blocks) > 2
    for prose, language, code in blocks:
        if language == "marlin":
            name = next(iter(re.findall(r"Save this as `(\S+)`", prose)), "block.marlin")
            (tmp_path / name).write_text(code)
            done = shell(f"marlinc run {name}")
            assert (done.stdout.split(), done.stderr) == (" ".join(re.findall("//>(.*)", code)).split(), "")
        elif language == "text":
            done = shell("marlinc", "\n".join(re.findall("^marlin> (.*)", code, re.MULTILINE)))
            shown = re.sub("marlin> .*\n", "", code)
            assert shown in done.stderr if done.returncode else shown == done.stdout
        elif language != "python":  # That one needs a download, so `tests/pretrained` runs it.
            assert language == "sh"
            for command in (line.split("#")[0].strip() for line in code.splitlines()):
                if command in TEST_COMMANDS:
                    assert f"\n{command}\n" in (ROOT / ".ci/run").read_text()
                else:
                    done = shell(command.replace("cargo run --release --", "marlinc"))
                    assert done.returncode == 0, (command, done.stderr)


def test_each_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], (page, anchor)
