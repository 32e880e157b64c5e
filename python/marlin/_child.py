"""Runs a request on `local:N` in a child process, so that the caller's HOME, token and use of Ray stay as they are."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from marlin._errors import Error
from marlin._request import Request

_START = "from marlin._child import serve; serve()"


def run(request: Request, cluster: str) -> dict[str, Any]:
    """The child stops, and removes its cluster, when its input is closed: on Ctrl-C, and if this process dies."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-c", _START]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((request, cluster), child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
            while isinstance(message := pickle.load(child.stdout), str):
                sys.stdout.write(message)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise Error(f"the process that ran the cluster ended with status {child.wait()}") from None
        finally:
            with suppress(BrokenPipeError):
                child.stdin.close()
            child.stdout.close()
            child.wait()
    if isinstance(message, Error):
        raise message
    return dict(message)


def serve() -> None:
    # Whatever else writes to standard output must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    request, cluster = pickle.load(sys.stdin.buffer)

    def reply(message: object) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    def stop_when_abandoned() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=stop_when_abandoned, daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            result = request.run(cluster, reply)
        except Error as error:
            result = error
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reply(result)
