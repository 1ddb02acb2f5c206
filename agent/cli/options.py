"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        envvar="REDPSO_CONFIG",
        help="The agent's config. Default: ./redpso.toml, or else /etc/redpso/redpso.toml.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON alone to standard output.")]
