"""A server on the loopback that misbehaves on cue, and answers as the Hub does under /owner/repo/resolve/."""

import gzip
import hashlib
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0" * 20


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = set()
        self.refusal = None  # a status and its headers
        self.storage = None  # another server, to which the Hub redirects
        self.requests = []
        self.open = threading.Event()  # while clear, a body stalls half way
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()

    def starts(self):
        """The first byte that each GET asked for."""
        return [_start(headers) for method, _, headers in self.requests if method == "GET"]


def _start(headers):
    return int(headers.get("Range", "bytes=0-")[6:-1])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.command, self.path, self.headers))
        path, on_hub = re.subn(r"/resolve/\w+", "", self.path.partition("?")[0][1:])
        if server.refusal:
            return self._answer(*server.refusal)
        if path not in server.files:
            return self._answer(404, {"X-Error-Code": "EntryNotFound"})
        content = server.files[path]
        hashed = b"blob %d\0" % len(content) + content if "git hash" in server.faults else content
        tag = f'"{hashlib.sha256(hashed).hexdigest()}"'
        if on_hub:
            moved = {"Location": f"{server.storage.url}/{path}?signature=secret", "X-Repo-Commit": COMMIT}
            return self._answer(302, moved | {"X-Linked-Etag": tag, "X-Linked-Size": len(content)})
        self._send_file(content, {} if "no tag" in server.faults else {"ETag": tag}, server.faults)

    do_HEAD = do_GET

    def _send_file(self, content, headers, faults):
        start = 0 if "no ranges" in faults else _start(self.headers)
        if start and start >= len(content):
            return self._answer(416, {})
        body = bytearray(content[start:])
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if "flip" in faults:
            body[len(body) // 4] ^= 1
        if "gzip" in faults:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        if "no length" not in faults:
            headers["Content-Length"] = len(body)
        self._answer(206 if start else 200, headers)
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2])
            self.server.open.wait()
            if "cut" not in faults:
                self.wfile.write(body[len(body) // 2 :])

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass
