"""Writes config.md from the settings themselves. A test fails when the two differ."""

import json
from pathlib import Path

from msgspec import NODEFAULT, inspect

from redpso.agent.config import Config

INTRODUCTION = """\
# Config reference

<!-- Written by docs/write_config_reference.py. Edit the settings in the source, and run it. -->

A config is one TOML file; [examples/redpso.toml](../examples/redpso.toml) is the smallest useful
one. An unknown key is an error that suggests the near one. Paths are relative to the file.
Commands take `--config PATH` or `REDPSO_CONFIG`, and otherwise look for `./redpso.toml` and then
`/etc/redpso/redpso.toml`.
"""


def bare(node):
    while isinstance(node, inspect.Metadata | inspect.UnionType):
        node = node.type if isinstance(node, inspect.Metadata) else node.types[0]
    return node


def nested_table(name, node):
    """Return the heading, path and type of the table that a key holds, if it holds one."""
    inner = bare(getattr(node, "item_type", None) or getattr(node, "value_type", node))
    if not isinstance(inner, inspect.StructType):
        return None
    if isinstance(node, inspect.DictType):
        name += ".NAME"
    return f"`[[{name}]]`" if hasattr(node, "item_type") else f"`[{name}]`", f"{name}.", inner


def default(field):
    value = field.default if field.default_factory is NODEFAULT else field.default_factory()
    if value is NODEFAULT:
        return "required"
    return "" if value in (None, (), {}) else f"`{json.dumps(value)}`"


def section(heading, prefix, struct):
    rows, inner = [], []
    for field in struct.fields:
        if table := nested_table(prefix + field.name, bare(field.type)):
            inner.append(section(*table))
            continue
        meaning, kind = field.type.extra_json_schema["description"], bare(field.type)
        if isinstance(kind := getattr(kind, "item_type", kind), inspect.LiteralType):
            meaning += f" From: {', '.join(f'`{json.dumps(value)}`' for value in kind.values)}."
        rows.append(f"| `{field.name}` | {default(field)} | {meaning} |\n")
    table = f"\n## {heading}\n\n| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"
    return (table if rows else "") + "".join(inner)


def reference():
    return INTRODUCTION + section("The top level", "", inspect.type_info(Config))


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference())
