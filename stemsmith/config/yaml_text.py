"""YAML as this field writes it, read without ever running code."""

import re
from pathlib import Path
from typing import Any, NoReturn

import yaml

from stemsmith.config.limits import MAX_BYTES, Budget
from stemsmith.utils.errors import UserError
from stemsmith.utils.log import log


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str | bytes, source: object, as_text: bool) -> None:
        super().__init__(text)
        if as_text:
            self.yaml_implicit_resolvers = {}
        self._source, self._parsed, self._depth = source, Budget(source), 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self._parsed.spend(self._depth)  # while parsing, which is slow
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        Budget(self._source).spend_on_tree(node)  # before merge keys expand the aliases
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    log.warning(f"Line {key.start_mark.line + 1} sets {key.value} again; the last one counts.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


class _TupleDumper(_Dumper):
    def represent_tuple(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:python/tuple", data, flow_style=True)


def _refuse_tag(_: _Loader, node: yaml.Node) -> NoReturn:
    tag = node.tag.replace("tag:yaml.org,2002:", "!!")
    problem = f"the tag {tag} could run code and is refused. Write a plain value"
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", yaml.SafeLoader.yaml_constructors["tag:yaml.org,2002:seq"])
_Loader.add_multi_constructor("tag:yaml.org,2002:python/", lambda it, _, node: _refuse_tag(it, node))
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
# YAML 1.1 takes 1e-4 for text. The dumper must know the rule too, to quote text that looks like it.
_EXPONENT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))
_TupleDumper.add_representer(tuple, _TupleDumper.represent_tuple)


def parse_yaml(text: str | bytes, source: object, as_text: bool = False) -> Any:
    """`as_text` takes no value for a number, for files with hashes in them: `955717e8` is one of Demucs' models."""
    if len(text) > MAX_BYTES:
        raise UserError(f"{source} is past the limit of {MAX_BYTES:,} bytes. Check that it is a config.")
    try:
        return _Loader(text, source, as_text).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        content = text if isinstance(text, str) else text.decode(errors="ignore")
        unseen = " Replace its tabs and non-breaking spaces with plain spaces." if set(content) & {"\t", "\xa0"} else ""
        raise UserError(f"{source}{line} is not usable YAML: {error.problem}.{unseen}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not UTF-8 text. Give a YAML file saved as UTF-8.") from error
    except ValueError as error:
        raise UserError(f"{source} is not usable YAML: {error}.") from error


def read_yaml(path: Path, as_text: bool = False) -> Any:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), path, as_text)  # as bytes, so that a BOM picks the encoding
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def dump_yaml(data: Any, tag_tuples: bool = False) -> str:
    return yaml.dump(
        data, Dumper=_TupleDumper if tag_tuples else _Dumper, sort_keys=False, allow_unicode=True, width=110
    )
