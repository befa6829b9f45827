"""One file over HTTP: resumed where that is safe, and checked before anything may use it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import requests
from tqdm import tqdm

from stemsmith.utils.digest import sha256_of
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import archive_is_sound
from stemsmith.utils.log import log

_BLOCK = 1 << 16
_TIMEOUT_SECONDS = 30


class Unreachable(UserError):
    """No usable answer came, so nothing is known about the file."""


@dataclass(frozen=True)
class Remote:
    name: str
    """All that messages may show: the URL and the headers can hold secrets."""
    url: str = field(repr=False)
    sha256: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Stated(NamedTuple):
    """What a server says of a file, where it does."""

    size: int | None
    sha256: str | None


def is_address(text: str) -> bool:
    return text.lower().startswith(("hf://", "http://", "https://"))


def without_secrets(url: str) -> str:
    """A URL less its user, password and query. Any other text comes back as it is."""
    match = re.match(r"(https?://)(?:[^/]*@)?([^?#]*)", url, re.IGNORECASE)
    return match[1] + match[2] if match else url


def download(remote: Remote, partial: Path) -> str:
    """Make `partial` the whole, checked file, continuing from what it holds. Returns its SHA-256."""
    resumed = _transfer(remote, partial)
    digest = sha256_of(partial)
    if flaw := _flaw(partial, digest, remote.sha256):
        partial.unlink()
        if resumed:  # the fault may lie in the part from last time
            return download(remote, partial)
        raise UserError(f"{remote.name} {flaw}")
    return digest


def ask(url: str) -> Stated:
    """No byte of the file is fetched. A plain server's ETag need not be a hash, so only the Hub's header counts."""
    remote = Remote(without_secrets(url), url)
    with _request(remote, 0, "HEAD") as response:
        if response.status_code != 200:
            raise refusal(remote.name, response.status_code)
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise UserError(f"{remote.name} gives a web page, not a file.")
        tags = (answer.headers.get("X-Linked-Etag") for answer in (*response.history, response))
        return Stated(_size(response), next(filter(None, map(as_sha256, tags)), None))


def as_sha256(etag: str | None) -> str | None:
    return match[1] if (match := re.fullmatch(r'"?([0-9a-f]{64})"?', etag or "")) else None


def refusal(name: str, status: int) -> UserError:
    advice = {401: "Check your access to it.", 403: "Check your access to it.", 404: "Check the address."}
    kind = UserError if status in (*advice, 410) else Unreachable  # Any other answer says nothing about the file.
    return kind(f"Cannot download {name}: the server answers {status}. {advice.get(status, 'Try again later.')}")


def _transfer(remote: Remote, partial: Path) -> bool:
    """Returns whether earlier bytes were kept."""
    note = partial.with_suffix(".version")
    begun_as = note.read_bytes() if note.exists() and partial.exists() else b""
    # One byte back, as a range that starts at the end of a whole file is refused.
    start = max(partial.stat().st_size - 1, 0) if begun_as or (remote.sha256 and partial.exists()) else 0

    with _request(remote, start) as response:
        if start and response.status_code in (206, 416):
            continues = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if not continues or _version(response) != begun_as:
                partial.unlink()
                return _transfer(remote, partial)
        elif response.status_code == 200:
            start = 0
            partial.unlink(missing_ok=True)  # first, so that a kill cannot leave old bytes under a new version
            note.write_bytes(_version(response))
        else:
            raise refusal(remote.name, response.status_code)
        if not (remote.sha256 or {"content-length", "transfer-encoding"} & set(map(str.lower, response.headers))):
            raise UserError(
                f"The server gives no length for {remote.name}, so a cut-off download would pass for a whole one. "
                "Download it yourself, and give the file."
            )
        _receive(remote, response, partial, start)
    return start > 0


def _request(remote: Remote, start: int, method: str = "GET") -> requests.Response:
    headers = {**remote.headers, "Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    # The library's errors quote the whole URL, so they are neither shown nor chained.
    try:
        return requests.request(method, remote.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    except ValueError:
        raise UserError("The download's URL is not valid. Check it, and percent-encode any password.") from None
    except requests.RequestException as error:
        raise Unreachable(
            f"Cannot reach {remote.name} ({type(error).__name__}). Check the network and the address."
        ) from None


def _receive(remote: Remote, response: requests.Response, partial: Path, start: int) -> None:
    size = _size(response)
    log.info(f"{'Resuming' if start else 'Downloading'} {remote.name}.")
    bar = tqdm(total=size, initial=start, unit="B", unit_scale=True, leave=False, disable=None)
    with bar, partial.open("ab") as file:
        file.truncate(start)
        try:
            for block in response.iter_content(_BLOCK):
                bar.update(file.write(block))
            ended = True
        except requests.RequestException:
            ended = False
        file.flush()
        os.fsync(file.fileno())
    if not ended or size not in (None, partial.stat().st_size):
        raise UserError(f"The download of {remote.name} was cut off. Try again: it resumes where the server allows.")


def _size(response: requests.Response) -> int | None:
    """Of the whole file, also where the response holds only a part."""
    size = response.headers.get("Content-Range", response.headers.get("Content-Length", "")).rpartition("/")[2]
    return int(size) if size.isdecimal() and "Content-Encoding" not in response.headers else None


def _version(response: requests.Response) -> bytes:
    """What changes when the file does, or nothing. Compared here, as not every server honours If-Range."""
    tag, size = response.headers.get("ETag") or response.headers.get("Last-Modified"), _size(response)
    return f"{tag} {size}".encode() if tag and size else b""


def _flaw(path: Path, digest: str, expected: str | None) -> str | None:
    with path.open("rb") as file:
        head = file.read(512)
    if digest == expected:
        return None
    # A safetensors file starts with a length, whose first byte can be "<".
    if not head or (head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b"\0" not in head):
        return f"gives {'a web page' if head else 'nothing'}, not a file. Check that it is a direct link."
    # For a file outside LFS the Hub may state git's hash, which also covers a header.
    if expected and sha256_of(path, b"blob %d\0" % path.stat().st_size) != expected:
        return (
            f"arrived with SHA-256 {digest}, not {expected}, and was deleted. "
            "Try again; if that repeats, the file has been replaced at its source."
        )
    if head.startswith(b"PK") and not archive_is_sound(path):
        return "arrived damaged, and was deleted. Try again; if that repeats, it is damaged at its source."
    return None
