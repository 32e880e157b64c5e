"""Gets the driver onto a cluster, and off it again."""

import importlib.util
import logging
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from marlin import _native
from marlin._errors import Failure

_SECONDS_TO_CONNECT = 5


@contextmanager
def connected(address: str, scratch: str | None, threads: int | None, memory: int | None) -> Iterator[object]:
    """Gives the nodes. `local:N` changes this process's environment, and must come before Ray is imported."""
    if importlib.util.find_spec("ray") is None:
        raise Failure("a cluster needs Ray: run `pip install 'ray>=2.61'`")
    with ExitStack() as cleanup:
        try:
            on_s3 = scratch if scratch and scratch.startswith("s3://") else None
            folder = cleanup.enter_context(_run_folder(Path(scratch))) if scratch and not on_s3 else None
            if nodes := _native.check_address(address):
                from marlin._private import private_cluster

                cluster = cleanup.enter_context(private_cluster(nodes, folder, threads, memory))
                address, folder = cluster.address, cluster.scratch
            cleanup.enter_context(_joined(address))
            from marlin._ray import started

            yield cleanup.enter_context(started(folder, spills_to_scratch=bool(nodes), on_s3=on_s3))
        finally:
            with _uninterrupted():
                cleanup.close()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave nodes behind."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main else None
    try:
        yield
    finally:
        if earlier is not None:
            signal.signal(signal.SIGINT, earlier)


@contextmanager
def _run_folder(scratch: Path) -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="marlin-", dir=scratch.absolute(), ignore_cleanup_errors=True)
    except OSError as error:
        raise Failure(f"cannot use {scratch} as the scratch folder: {error.strerror}") from None
    with folder as name:
        yield Path(name)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    if ray.is_initialized():
        yield
        return
    if address != "auto":
        _reach(address)
    try:
        try:
            # That thread would print Ray's notices, as of a lost node, amid the script's own output.
            with mock.patch("ray._private.worker.listen_error_messages", create=True):
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except Exception as error:
            raise _refusal(address, error) from None
        yield
    finally:
        ray.shutdown()


def _reach(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        advice = "give the address that `ray start --head` printed"
        raise Failure(f"cannot reach a Ray cluster at {address}: {error.strerror or error}", advice) from None


def _refusal(address: str, error: Exception) -> Failure:
    text = " ".join(str(error).split())
    if "token" in text.lower() or "Authentication" in type(error).__name__:
        advice = "put the cluster's token in RAY_AUTH_TOKEN, or in the file ~/.ray/auth_token"
        return Failure(f"the cluster at {address} needs a token, and this one is missing or wrong", advice)
    if address == "auto" and isinstance(error, ConnectionError):
        return Failure("there is no running Ray cluster on this machine", "start one, or use `local:2`")
    return Failure(f"cannot join the cluster at {address}: {text}")
