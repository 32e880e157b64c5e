"""Clusters of separate hosts. Each is a `hosts` that runs the shell commands that a test sends it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
SHELL = """
import json, subprocess, sys
for line in sys.stdin:
    done = subprocess.run(json.loads(line), shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    print(json.dumps({"status": done.returncode, "out": done.stdout, "err": done.stderr}), flush=True)
"""


@contextmanager
def started(count, *options):
    command = [HERE / "hosts", str(count), *options, "--", sys.executable, "-c", SHELL]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=HERE.parents[1], **pipes) as head:

        def on_head(line):
            print(json.dumps(line), file=head.stdin, flush=True)
            return SimpleNamespace(**json.loads(head.stdout.readline()))

        yield on_head


@pytest.fixture(scope="session")
def hosts():
    """Starts a cluster, given the arguments of `hosts`."""
    if subprocess.run(["unshare", "--map-root-user", "--net", "--mount", "true"], check=False).returncode:
        pytest.skip("this user may not make namespaces")
    return started
