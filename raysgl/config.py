"""Reading `--config FILE.yaml`."""

from pathlib import Path
from typing import Any

import yaml

from raysgl.cleaning.options import CleanOptions
from raysgl.errors import RaysglError, describe, unknown
from raysgl.line.options import ServeOptions
from raysgl.options import Options, ScoreOptions, field_name
from raysgl.searching.options import EvaluateOptions, SearchOptions

EVERY_COMMAND: tuple[type[Options], ...] = (SearchOptions, EvaluateOptions, CleanOptions, ScoreOptions, ServeOptions)
MAX_BYTES = 256 * 1024
MAX_DEPTH = 2  # options, and lists of values


def read_config(path: str | Path, command: type[Options]) -> dict[str, Any]:
    """The command's options in the file, and `data` and `out`. Options of other commands are passed over.

    Every value is read as text, so that a category `001` or `no` keeps its name; `Options.parse` does the rest.
    """
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
        if len(source) > MAX_BYTES:
            raise RaysglError(f"{path} is over {MAX_BYTES // 1024} KiB, the limit for a configuration.")
        _check_depth(source, path)
        document = yaml.compose(source, Loader=yaml.SafeLoader)
    except OSError as error:
        raise RaysglError(f"Cannot read the configuration {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else describe(error)
        raise RaysglError(f"{path} is not valid YAML in UTF-8 ({problem}).") from error
    if document is None:
        return {}
    if not isinstance(document, yaml.MappingNode):
        raise RaysglError(f"{path} must hold one `option: value` on each line.")

    known = ["data", "out", *dict.fromkeys(key for options in EVERY_COMMAND for key in options.model_fields)]
    values: dict[str, Any] = {}
    for key_node, node in document.value:
        written = str(_value(key_node, path))
        key = field_name(written.lower().lstrip("-").replace("-", "_").replace(" ", "_"))
        if key not in known:
            raise unknown(f"key in {path}:", key, known)
        if key in values:
            raise RaysglError(f"{path} gives {key} twice. Keep one.")
        values[key] = _value(node, path)
    wanted = ("data", "out", *command.model_fields)
    return {key: value for key, value in values.items() if key in wanted and value is not None}


def _check_depth(source: bytes, path: str | Path) -> None:
    depth = 0
    for event in yaml.parse(source, Loader=yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or (depth > 1 and isinstance(event, yaml.MappingStartEvent)):
            raise _nested(path, event.start_mark)


def _value(node: yaml.Node, path: str | Path) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if not all(isinstance(item, yaml.ScalarNode) for item in node.value):  # through an alias
        raise _nested(path, node.start_mark)
    return [item.value for item in node.value]


def _nested(path: str | Path, mark: Any) -> RaysglError:
    return RaysglError(f"{path} is nested at line {mark.line + 1}. Put every option at the top level.")
