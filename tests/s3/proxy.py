"""Stands between Marlin and the server, records the requests, and does to each what a test says."""

import http.client
import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, sent=len(body), got=0)
        self.server.requests.append(request)
        mishap = self.server.mishap(request)
        if mishap == "drop":
            return self.reset()
        if isinstance(mishap, tuple):
            status, text = mishap
            return self.answer(status, [("Content-Length", len(text))], text.encode())
        server = http.client.HTTPConnection(self.server.target)
        server.request(self.command, self.path, body, dict(self.headers))
        response = server.getresponse()
        data = response.read()
        server.close()
        request.got = len(data)
        if mishap == "lose the answer":
            return self.reset()
        headers = [pair for pair in response.getheaders() if pair[0].lower() != "transfer-encoding"]
        headers += [] if response.getheader("Content-Length") else [("Content-Length", len(data))]
        is_cut = mishap == "cut short" and self.command == "GET" and "?" not in self.path and response.status < 300
        self.answer(response.status, headers, data[: len(data) // 2] if is_cut else data)
        self.close_connection = is_cut

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client that is killed leaves in the middle of things."""


@contextmanager
def proxy_to(endpoint):
    """Its `mishap` takes a request, and gives None, "drop", "lose the answer", "cut short", or a status and a body."""
    with Proxy(("127.0.0.1", 0), Relay) as proxy:
        proxy.target, proxy.requests, proxy.mishap = endpoint.removeprefix("http://"), [], lambda request: None
        proxy.endpoint = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
