"""The page of commands and flags, from their parsers."""

import argparse
from collections.abc import Iterator

from docs.generate.markdown import as_text, table
from stemsmith.cli import COMMANDS


def page() -> Iterator[str]:
    yield "# Commands and flags"
    yield (
        "`python train.py`, `stemsmith train` and `python -m stemsmith train` are one command, and so are the forms of "
        "`valid` and `inference`. A flag may have hyphens for its underscores. "
        "[Exit statuses](runs.md#exit-statuses) are the same for all commands."
    )
    yield table(["command", "what it does"], ([f"[`{name}`](#{name})", it.__doc__] for name, it in COMMANDS.items()))
    flags_of_train = {row for _, rows in _groups("train").values() for row in rows}
    for name, module in COMMANDS.items():
        yield f"## {name}"
        usage = "\n".join(line.strip() for line in (module.USAGE % {"prog": f"stemsmith {name}"}).splitlines())
        yield f"{module.__doc__}\n\n```text\n{usage}\n```"
        for title, (description, rows) in _groups(name).items():
            # `check` takes all of `train`'s flags, which would only be listed twice.
            if rows := [row for row in rows if name != "check" or row not in flags_of_train]:
                yield f"**{as_text(title[0].upper() + title[1:])}**"
                if description:
                    yield as_text(description)
                yield table(["flag", "meaning"], rows)


def _groups(command: str) -> dict[str, tuple[str | None, list[tuple[str, str]]]]:
    """By its title, each group's description and rows. Flags that are in no group come last."""
    parser = argparse.ArgumentParser(add_help=False)
    COMMANDS[command].add_flags(parser)
    positional, ungrouped, *titled = parser._action_groups
    groups = {"arguments": positional, **{group.title: group for group in titled}}
    groups["other flags" if titled else "flags"] = ungrouped
    return {title: (group.description, _rows(group)) for title, group in groups.items()}


def _rows(group: argparse._ArgumentGroup) -> list[tuple[str, str]]:
    shown = (action for action in group._group_actions if action.help != argparse.SUPPRESS)
    return [(_spelling(action), _meaning(action)) for action in shown]


def _spelling(action: argparse.Action) -> str:
    """argparse's own wording differs between versions of Python."""
    names = action.metavar or ("VALUE" if action.choices else action.dest.upper())
    value = " ".join(names) if isinstance(names, tuple) else names
    value = {0: "", "+": f"{value} ...", "*": f"[{value} ...]", "?": f"[{value}]"}.get(action.nargs, value)
    return f"`{' '.join(filter(None, [', '.join(action.option_strings), value]))}`"


def _meaning(action: argparse.Action) -> str:
    meaning = (action.help or "") % vars(action)
    if any(str(choice) not in meaning for choice in action.choices or ()):
        meaning += f" The choices are {', '.join(map(str, action.choices))}."
    return as_text(meaning)
