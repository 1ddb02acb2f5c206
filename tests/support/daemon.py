"""The real `redpso` command, in processes of its own."""

import json
import signal
import subprocess
import sys

from redpso.agent.config import load_config
from redpso.agent.control.client import ask
from redpso.agent.errors import NotRunningError
from support.broker import wait_until

REDPSO = [sys.executable, "-c", "from redpso.agent.cli import main; main()"]
DATA, LABEL = "pumps/p1/data", "pumps/p1/label"
INPUTS = """
[[inputs]]
topic = "pumps/{source}/data"
id = "id"

[labels]
topic = "pumps/{source}/label"
"""


def redpso(*arguments, **options):
    return subprocess.run(
        [*REDPSO, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


class Daemon:
    def __init__(self, folder, url, *, mqtt="", inputs=INPUTS, more='[model]\nmode = "red-pso"'):
        folder.mkdir(exist_ok=True)
        self.config, self.log = folder / "redpso.toml", folder / "log"
        self.config.write_text(
            f'name = "plant"\ntimezone = "UTC"\n[mqtt]\nurl = "{url}"\n{mqtt}\n{inputs}\n{more}\n'
        )
        self.state_dir = load_config(self.config).state_dir
        self.process = None

    def launch(self, prefix=(), **options):
        with self.log.open("a") as log:
            command = [*prefix, *REDPSO, "run", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=log, **options)

    def start(self, connected=True, **options):
        self.launch(**options)
        self.wait_for(lambda status: status["connected"] or not connected, 300)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def status(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return ask(self.state_dir, "status")
        except NotRunningError:
            return None

    def wait_for(self, condition, timeout_s=60):
        """Return the first status for which `condition` holds."""
        try:
            return wait_until(lambda: (s := self.status()) and condition(s) and s, timeout_s)
        except AssertionError as error:
            error.add_note(f"{self.log.read_text()[-2000:]}\n{self.status()}")
            raise

    def command(self, *arguments):
        result = redpso(*arguments, "--config", self.config, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.kill()
