"""Downloads kept on disk: fetched once however many processes ask, then used without the network."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, Timeout

from stemsmith.utils.cache import cache_folder
from stemsmith.utils.digest import sha256_of
from stemsmith.utils.downloads.http import Remote, download, is_address, without_secrets
from stemsmith.utils.downloads.hub import find_on_hub
from stemsmith.utils.errors import UserError
from stemsmith.utils.files import write_text
from stemsmith.utils.log import log


def cache_path(address: str) -> Path:
    """Where the file at this address is kept, in a folder of its own."""
    key = hashlib.sha256(address.encode(errors="backslashreplace")).hexdigest()[:16]
    name = re.sub(r"[^\w.-]", "_", unquote(without_secrets(address).rpartition("/")[2]), flags=re.ASCII)
    return cache_folder("models") / key / (name[-100:].lstrip(".") or "download")


def local_file(address: str, sha256: str | None = None) -> Path:
    """The file for an hf:// address or a URL, downloaded if need be. Any other text is a path already."""

    def find() -> Remote:
        if address.startswith("hf://"):
            return find_on_hub(address, sha256)
        return Remote(without_secrets(address), address, sha256)

    return fetch(cache_path(address), find, sha256) if is_address(address) else Path(address)


def cached(addresses: Iterable[str | None], sha256: str | None = None) -> Path | None:
    """The intact download of the first address that has one."""
    paths = (cache_path(address) for address in addresses if address and is_address(address))
    return next((path for path in paths if is_intact(path, sha256)), None)


def first_that_works(addresses: Sequence[str], sha256: str | None = None) -> Path:
    """Tries several addresses of one file in turn."""
    errors = []
    for address in addresses:
        try:
            return local_file(address, sha256)
        except UserError as error:
            errors.append(error)
            if len(errors) < len(addresses):
                log.warning(f"{error} Trying the next address.")
    if len(errors) > 1:
        log.warning(errors[-1])
        raise UserError(f"None of {len(errors)} addresses works. The first: {errors[0]}")
    raise errors[0]


def fetch(path: Path, find: Callable[[], Remote], sha256: str | None = None) -> Path:
    """`path`, downloaded unless it is there and intact. Only then is `find` called, so it may use the network."""
    if is_intact(path, sha256):  # before the lock, so that a read-only cache works
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _acquire(FileLock(_beside(path, "lock")), path):
            if not is_intact(path, sha256):
                _replace(path, find)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Make room, or set STEMSMITH_CACHE to another folder."
        ) from error
    return path


def is_intact(path: Path, sha256: str | None = None) -> bool:
    """Whether `path` is as it was downloaded. It is read only where its size or time has changed."""
    try:
        stamp = json.loads(_beside(path, "json").read_bytes())
        digest = sha256 or stamp["sha256"]
        if stamp == _stamp(path, digest):
            return True
        if sha256_of(path) != digest:
            return False
    except (OSError, ValueError, LookupError, TypeError):
        return False
    with suppress(UserError):  # a copy of the cache has new times, and may be read-only
        _write_stamp(path, digest)
    return True


def _acquire(lock: BaseFileLock, path: Path) -> AcquireReturnProxy:
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another process to download {path.name}.")
        return lock.acquire()


def _replace(path: Path, find: Callable[[], Remote]) -> None:
    if path.exists():
        log.warning(f"{path} is not as it was downloaded, so it is fetched again.")
    partial = _beside(path, "partial")
    digest = download(find(), partial)
    partial.replace(path)
    _write_stamp(path, digest)


def _stamp(path: Path, sha256: str) -> dict[str, object]:
    status = path.stat()
    return {"size": status.st_size, "modified_ns": status.st_mtime_ns, "sha256": sha256}


def _write_stamp(path: Path, sha256: str) -> None:
    write_text(_beside(path, "json"), json.dumps(_stamp(path, sha256)))


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")
