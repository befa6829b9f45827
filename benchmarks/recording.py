"""`--output`: a copy of all that a case and its workers print, under a header that says where it ran.

Nothing here imports torch, as a child's peak memory starts at that of its parent.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
import threading
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks.common import COMMAND, ROOT, without_home


def _answer(*command):
    """What a program prints, or nothing where it is missing or fails."""
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def _machine():
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text() if listing.exists() else "")
    processor = model[1] if model else platform.processor() or platform.machine()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cards = _answer("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()
    return ", ".join([platform.system(), processor, f"{cores} cores", *cards])


def header():
    facts = {
        "command": without_home(f"{COMMAND} {shlex.join(sys.argv[1:])}"),
        "date": time.strftime("%Y-%m-%d %H:%M"),
        "commit": _answer("git", "describe", "--always", "--dirty", "--exclude=*") or "unknown",
        "torch": f"{version('torch')}, on Python {platform.python_version()}",
        "machine": _machine(),
    }
    return "".join(f"# {name}: {fact}\n" for name, fact in facts.items())


def _copy(source, terminal, file):
    while text := source.read(2**16):
        file.write(text)
        terminal.write(text)
        terminal.flush()


def run_and_record(module, words, output):
    """Returns the case's status. The file is not buffered, so a killed run keeps what it had."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        file = output.open("ab", buffering=0)
    except OSError as error:
        sys.exit(f"Cannot write to {output}: {error.strerror}.")
    with file:
        file.write(header().encode())
        case = subprocess.Popen(
            [sys.executable, "-m", module, *words],
            bufsize=0,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        # In threads, because a worker that outlives the case would hold the pipes open.
        copiers = [
            threading.Thread(target=_copy, args=(source, terminal.buffer, file), daemon=True)
            for source, terminal in ((case.stdout, sys.stdout), (case.stderr, sys.stderr))
        ]
        for copier in copiers:
            copier.start()
        try:
            status = case.wait()
        except KeyboardInterrupt:  # The case gets it too, and has its scratch folders to remove.
            status = case.wait()
        for copier in copiers:
            copier.join(5)
        file.write(f"# status: {status}\n\n".encode())
    print(f"The results are in {output}", file=sys.stderr)
    return status
