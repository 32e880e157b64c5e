"""Each way to install Marlin gives a `marlinc` that trains the network, outside the checkout.

What is tested is the packaging, so Marlin's own crates are built without optimization. That leaves a slow
target/release/marlinc, which `cargo build --release` replaces.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = ["marlin", *(f"marlin-{name}" for name in ["grammar", "compiler", "runtime", "algebra", "python"])]
UNOPTIMIZED = [f"--config=profile.release.package.{crate}.opt-level=0" for crate in CRATES]
#: The dependencies are those that have been built already.
SHARED = {"CARGO_TARGET_DIR": str(ROOT / "target")}


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of one with the files as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    for command in ["init", "add .", "commit -m Marlin"]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *command.split(), cwd=folder)
    return folder.as_uri()


def trains(folder):
    """With nothing on the path but what has been installed in the folder."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    arguments = ["run", "examples/dnn.marlin", "hidden=40", "epochs=8"]
    printed = run(folder / "bin/marlinc", *arguments, cwd=folder, env={"PATH": str(folder / "bin")})
    return float(re.findall(r"accuracy (0\.\d+)", printed)[-1]) > 0.85


def test_the_wheel_from_the_source_distribution_needs_no_rust(tmp_path):
    run(ROOT / "packaging/build", tmp_path / "dist", cwd=ROOT, env={"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0"})
    [wheel], [source] = (list((tmp_path / "dist").glob(pattern)) for pattern in ["*.whl", "*.tar.gz"])
    assert "-cp311-abi3-" in wheel.name and "manylinux_2_17_" in wheel.name
    with tarfile.open(source) as archive:
        assert {"LICENSE-MIT", "Cargo.lock", "stdlib/prelude.marlin"} <= {
            name.partition("/")[2] for name in archive.getnames()
        }
    run(sys.executable, "-m", "venv", ".", cwd=tmp_path)
    bare = {"PATH": str(tmp_path / "bin")}
    run(tmp_path / "bin/pip", "install", "--only-binary", ":all:", wheel, cwd=tmp_path, env=bare)
    assert trains(tmp_path)
    call = "import marlin; print(marlin.compile('def f(x) = grad(x => x^3, x)').f(2.0))"
    assert run(tmp_path / "bin/python", "-c", call, cwd=tmp_path, env=bare) == "(8.0, 12.0)\n"


def test_cargo_installs_from_git(repository, tmp_path):
    own = [setting for setting in UNOPTIMIZED if "python" not in setting]
    run("cargo", "install", "--locked", "--git", repository, "marlin", "--root", ".", *own, cwd=tmp_path, env=SHARED)
    assert trains(tmp_path)


def test_pip_installs_from_git(repository, tmp_path):
    run(sys.executable, "-m", "venv", ".", cwd=tmp_path)
    settings = SHARED | {"MATURIN_PEP517_ARGS": " ".join(UNOPTIMIZED)}
    run(tmp_path / "bin/pip", "install", f"git+{repository}", cwd=tmp_path, env=settings)
    assert trains(tmp_path)
