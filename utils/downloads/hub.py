"""From an hf:// address to the URL, the token and the hash that its download needs.

huggingface_hub finds the file, but does not move it: `hf_hub_download` (2.8) checks only the length, and deletes
what it has fetched when it is interrupted.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from stemsmith.utils.downloads.http import Remote, Stated, Unreachable, as_sha256, refusal
from stemsmith.utils.errors import UserError

_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class NotOnHub(UserError):
    """The repository is there, but not the file."""


def split_address(address: str) -> tuple[str, str]:
    """The repository, and the path in it."""
    match = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)/(.*[^/])", address)
    if not match:
        raise UserError(f"{address} does not name a file on the Hub. Write hf://owner/repo/path/to/file.")
    return match[1], match[2]


def find_on_hub(address: str, sha256: str | None = None) -> Remote:
    """A given `sha256` outranks the one that the Hub states."""
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers

    repo, file = split_address(address)
    with _no_telemetry(), _explained(address, repo):
        found = hub.get_hf_file_metadata(hub.hf_hub_url(repo, file))
        headers = build_hf_headers()
    stated = as_sha256(found.etag)
    # By commit, so that a push in between cannot part the file from its hash.
    return Remote(address, hub.hf_hub_url(repo, file, revision=found.commit_hash), sha256 or stated, headers)


def ask_hub(address: str) -> Stated:
    import huggingface_hub as hub

    repo, file = split_address(address)
    with _no_telemetry(), _explained(address, repo):
        found = hub.get_hf_file_metadata(hub.hf_hub_url(repo, file))
    return Stated(found.size, as_sha256(found.etag))


@contextmanager
def _no_telemetry() -> Iterator[None]:
    """Not through the environment, which the library reads only when it is first imported."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


@contextmanager
def _explained(address: str, repo: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{repo} is not a valid name for a repository. Check {address}.") from None
    except errors.GatedRepoError:
        raise UserError(f"{repo} is gated. Accept its terms on its Hub page, then {_LOG_IN}.") from None
    except errors.RepositoryNotFoundError:
        raise UserError(f"{repo} is not on the Hub, or is private. Check the name, or {_LOG_IN}.") from None
    except errors.EntryNotFoundError:
        raise NotOnHub(f"{address} does not exist. Check the file's name on the repository's page.") from None
    except errors.HfHubHTTPError as error:
        if error.response.status_code in (401, 403):
            raise UserError(f"The Hub refuses access to {address}. With a token that may read it, {_LOG_IN}.") from None
        raise refusal(address, error.response.status_code) from None
    except errors.OfflineModeIsEnabled:
        raise Unreachable(f"{address} is not in the cache, and HF_HUB_OFFLINE is set. Unset it once.") from None
    except Exception as error:  # which HTTP library raises these depends on the release
        raise Unreachable(f"Cannot reach the Hub for {address} ({type(error).__name__}). Check the network.") from None
