"""Drives `local:N` from a child process, so that the caller's HOME, token and use of Ray stay as they are."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from typing import Any

from marlin._errors import Error
from marlin._request import Request

_START = "from marlin._child import serve; serve()"


class Child:
    """It stops, and removes its cluster, when its input is closed: on Ctrl-C, and if this process dies."""

    def __init__(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
        self._parent, self._turn = os.getpid(), threading.Lock()

    def ask(self, method: str, *arguments: object) -> Any:
        """`run` and `compile` take a request. Any other method is the compiled model's."""
        questions, replies = self._process.stdin, self._process.stdout
        assert questions and replies
        if os.getpid() != self._parent:
            raise Error("a private cluster serves only the process that started it")
        try:
            question = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise Error(f"an argument cannot be sent to the cluster: {error}") from None
        with self._turn:
            if questions.closed:
                raise Error("this model's cluster has been stopped")
            try:
                questions.write(question)
                questions.flush()
                while isinstance(message := pickle.load(replies), str):
                    sys.stdout.write(message)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                self.close()
                raise Error(f"the process that ran the cluster ended with status {self._process.wait()}") from None
            except BaseException:
                self.close()
                raise
        if isinstance(message, Error):
            raise message
        return message[0]

    def close(self) -> None:
        for pipe in filter(None, [self._process.stdin, self._process.stdout]):
            with suppress(BrokenPipeError):
                pipe.close()
        if os.getpid() == self._parent:
            # A forked process may hold the input open.
            self._process.send_signal(signal.SIGINT)
            self._process.wait()

    def names(self) -> Any:
        return self.ask("names")

    def parameters(self, function: str) -> Any:
        return self.ask("parameters", function)

    def call(self, function: str, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return self.ask("call", function, positional, named)

    def value(self, name: str) -> Any:
        return self.ask("value", name)

    def save(self) -> Any:
        return self.ask("save")


def run(request: Request, cluster: str) -> dict[str, Any]:
    with closing(Child()) as child:
        return dict(child.ask("run", request, cluster))


def serve() -> None:
    # Whatever else writes to standard output must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    questions: queue.Queue[tuple[str, Any]] = queue.Queue()

    def reply(message: object) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError), open(0, "rb", closefd=False) as incoming:
            while True:
                questions.put(pickle.load(incoming))
        os.kill(os.getpid(), signal.SIGINT)

    def stop_once(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop_once)
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as cleanup:
        threading.Thread(target=listen, daemon=True).start()
        model = None
        while True:
            method, arguments = questions.get()
            try:
                if method == "run":
                    reply([Request.run(arguments[0], arguments[1], reply)])
                elif method == "compile":
                    model = cleanup.enter_context(Request.compiled(arguments[0], arguments[1], arguments[2], reply))
                    reply([None])
                else:
                    reply([getattr(model, method)(*arguments)])
            except Error as error:
                reply(error)
