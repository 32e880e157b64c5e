"""The manual's settings in a real Neovim, and the extension for VS Code."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NEOVIM = shutil.which("nvim", path=f"{ROOT}/target/tools/bin:{os.environ['PATH']}")


def from_the_manual(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)[1]


@pytest.mark.skipif(not NEOVIM, reason="needs Neovim 0.11 or later")
def test_neovim_shows_shapes_and_errors_and_renames(tmp_path):
    (tmp_path / "init.lua").write_text(from_the_manual("lua"))
    (tmp_path / "script.marlin").write_text('val maß = ones(3, 2)\nprint("😀", maß * maß)\n')
    homes = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ["CONFIG", "DATA", "STATE", "CACHE"]}
    command = [NEOVIM, "--headless", "-u", "init.lua", "-l", Path(__file__).with_name("in_neovim.lua")]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | homes, capture_output=True, timeout=100, check=False)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["message"].startswith("cannot multiply 3×2 by 3×2")
    assert seen["column"] == len('print("😀", '.encode())
    assert seen["hint"] == ": 3×2 f64"
    assert seen["lines"] == ["val A = ones(3, 2)", 'print("😀", A.t * A)']


def test_the_settings_for_helix_name_their_server():
    settings = tomllib.loads(from_the_manual("toml"))
    assert settings["language"][0]["language-servers"] == list(settings["language-server"])


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_the_extension_colours_and_packages(tmp_path):
    folder = shutil.copytree(
        ROOT / "editors/vscode", tmp_path / "vscode", ignore=shutil.ignore_patterns("node_modules")
    )
    for command in ["ci --ignore-scripts --no-audit", "test", "run package"]:
        subprocess.run(["npm", *command.split()], cwd=folder, check=True, timeout=300)
    packed = zipfile.ZipFile(folder / "marlin.vsix").namelist()
    for name in ["extension.js", "marlin.tmLanguage.json", "node_modules/vscode-languageclient/package.json"]:
        assert f"extension/{name}" in packed
