"""The REPL and the progress bar, in an emulated terminal."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import pyte
import pytest

MARLINC = str(Path(__file__).parents[2] / "target/release/marlinc")
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


class Terminal:
    def __init__(self, home, *arguments):
        own = {"TERM": "xterm", "NO_COLOR": "", "XDG_STATE_HOME": str(home), "MARLIN_PYTHON": sys.executable}
        self.child = pexpect.spawn(MARLINC, list(arguments), env=os.environ | own, dimensions=(100, 120))
        self.screen = pyte.Screen(120, 100)
        self.screen.write_process_input = self.child.send
        self.stream = pyte.ByteStream(self.screen)

    def wait_for(self, wanted):
        """`wanted` is given the text on the screen."""
        deadline = time.monotonic() + 90
        while not wanted(text := "\n".join(line.rstrip() for line in self.screen.display).rstrip()):
            assert time.monotonic() < deadline, text
            try:
                self.stream.feed(self.child.read_nonblocking(1 << 16, 0.05))
            except pexpect.TIMEOUT:
                continue

    def type(self, keys, ending):
        self.child.send(keys)
        self.wait_for(lambda text: text.endswith(ending))

    def leave(self):
        self.child.send(CTRL_D)
        self.child.expect(pexpect.EOF, timeout=60)
        self.child.close()
        return self.child.exitstatus


def test_editing_completion_colours_and_history(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.type("", "marlin>")
    terminal.type("val weights = [1, 2;\r", "...>")
    terminal.type("3, 4]\r", "4]\nmarlin>")
    assert terminal.screen.buffer[1][len("marlin> ")].fg == "magenta"
    terminal.type("trac\t", "marlin> trace")
    terminal.type("(weig\t", "trace(weights")
    terminal.type(")\r", "5.0\nmarlin>")
    assert terminal.leave() == 0
    terminal = Terminal(tmp_path)
    terminal.type("", "marlin>")
    terminal.type(UP, "marlin> trace(weights)")
    terminal.type(CTRL_C, "\nmarlin>")
    assert terminal.leave() == 0


@pytest.mark.parametrize("arguments", [[], ["--cluster", "local:2", "--split", "2"]])
def test_a_long_loop_shows_progress_and_ctrl_c_undoes_it(tmp_path, arguments):
    terminal = Terminal(tmp_path, *arguments)
    terminal.type("", "marlin>")
    terminal.type("var X = ones(4, 4); var n = 0\r", "n = 0\nmarlin>")
    for body in ["X += 1", "n += i % 2"]:
        terminal.child.send(f"for i in 0..1_000_000_000_000 {{ {body} }}\r")
        terminal.wait_for(lambda text: text.endswith("of 1,000,000,000,000 rounds"))
        terminal.type(CTRL_C, "as it was before this input.\nmarlin>")
    terminal.type("sum(X * X) + n\r", "64.0\nmarlin>")
    assert terminal.leave() == 0


def test_ctrl_c_abandons_a_factorization_and_what_follows_it(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.type("", "marlin>")
    terminal.type('val A = rand(9000, 9000); print("go" + "ne", now() < 0); val (_, s, _) = svd(A)\r', "gone false")
    time.sleep(3)
    terminal.type(CTRL_C, "as it was before this input.\nmarlin>")
    terminal.type("sum(ones(3, 3))\r", "9.0\nmarlin>")
    assert terminal.leave() == 0


@pytest.mark.parametrize("command", ["run", "explain"])
def test_ctrl_c_ends_a_process_whose_output_is_not_read(tmp_path, command):
    script = tmp_path / "long.marlin"
    script.write_text("var X = rand(9, 9)\n" + "X = X * X; print(X)\n" * 3000 + "while true { print(X) }")
    _, terminal = os.openpty()
    with subprocess.Popen([MARLINC, command, script], stdout=subprocess.PIPE, stderr=terminal) as process:
        process.stdout.read(1)
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
