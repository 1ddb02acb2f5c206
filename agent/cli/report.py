"""`redpso report`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from redpso.agent.cli.options import AsJson, ConfigPath
from redpso.agent.cli.output import show
from redpso.agent.errors import UserError
lazy from redpso.agent.config import load_config
lazy from redpso.agent.control.session import session
lazy from redpso.agent.monitoring.report import render


def report(
    config: ConfigPath = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the page.")] = Path(
        "redpso-report.html"
    ),
    as_json: AsJson = False,
) -> None:
    """Write one HTML page on accuracy, alarms and drift. The agent may be running or stopped."""
    settings = load_config(config)
    with session(settings, as_stored=True) as agent:
        facts = agent.call("report")
    page = render(facts["status"], facts["history"], datetime.now(settings.zone))
    try:
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}; try another --output") from None
    show({"path": str(output.absolute()), **facts}, f"Wrote {output}", as_json)
