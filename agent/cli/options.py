"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

from redpso.agent.cli import CONFIG_VARIABLE

ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        envvar=CONFIG_VARIABLE,
        help="The agent's config. Default: ./redpso.toml, or else /etc/redpso/redpso.toml.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON alone to standard output.")]
