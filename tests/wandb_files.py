"""What an offline wandb run would upload, and a real agent that needs no server."""

import json
import os
import queue
import struct
import sys
from pathlib import Path
from unittest.mock import patch

from wandb.proto.wandb_internal_pb2 import Record
from wandb.wandb_agent import Agent


def records(path):
    """The file is a LevelDB log: 32 KiB blocks of fragments, each after a 7-byte header."""
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (room := -at % 32768) < 7:
            at += room
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(pending)
            pending = b""


def stored(folder, kind):
    """The records of one kind, from the one run under `folder`."""
    [file] = folder.glob("wandb/offline-run-*/*.wandb")
    return [getattr(record, kind) for record in records(file) if record.HasField(kind)]


def as_dict(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


def run_trial(sweep, run_id, parameters, home):
    """Hands wandb's agent the order that its server would send. Returns the trial's exit status."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # the agent runs `python`
    environment = {"WANDB_MODE": "offline", "WANDB_SWEEP_ID": "sweep", "WANDB_PROJECT": "study", "PATH": path}
    with patch.dict(os.environ, environment | {"WANDB_DIR": str(home), "HOME": str(home)}):
        agent = Agent(None, queue.Queue(), "sweep")
        agent._sweep_command = sweep["command"]
        arguments = {name: {"value": it} for name, it in parameters.items()}
        agent._command_run({"run_id": run_id, "program": sweep["program"], "args": arguments})
        return agent._run_processes[run_id].wait()
