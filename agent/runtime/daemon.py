"""The agent as a process of its own: signals, logs and systemd."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import sys
from pathlib import Path

from redpso.agent.agent import Agent
from redpso.agent.config import Config, load_config
from redpso.agent.errors import UserError
from redpso.agent.runtime.systemd import LineFormatter, notify, watchdog_s
from redpso.agent.text import printable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

log = logging.getLogger("redpso")


def run(config_path: Path) -> None:
    config = _load(config_path)
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    _spare_memory()
    # Until the agent is up there is nothing to save, and compiling cannot be interrupted.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    runtime_dir = os.environ.get("RUNTIME_DIRECTORY", "").split(":")[0]
    agent = Agent(config, socket_dir=Path(runtime_dir) if runtime_dir else None)
    asyncio.run(_serve(agent, config_path))


def _load(path: Path) -> Config:
    config = load_config(path)
    if config.mqtt is None or not config.inputs:
        raise UserError(f"{path} needs an [mqtt] table and [[inputs]]; try `redpso init`")
    return config


def _spare_memory() -> None:
    """Settings for the whole process, which an embedded agent has to leave to its host."""
    for unused in ("scipy", "yaml", "cffi"):  # numba loads each if it is installed.
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # glibc would keep each thread's peak for good, such as the copy made for a checkpoint.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)  # A commit needs less, and so reuses its pages.
        mallopt(_M_TRIM_THRESHOLD, 4 << 20)


async def _serve(agent: Agent, config_path: Path) -> None:
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    loop.add_signal_handler(signal.SIGHUP, signals.put_nowait, signal.SIGHUP)
    starting = asyncio.create_task(_ask_for_time())
    async with agent:
        starting.cancel()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signals.put_nowait, number)
        gc.collect()
        gc.freeze()  # Otherwise each full collection walks all of numba, and delays answers.
        gc.set_threshold(20_000)  # More than a batch makes, so that its rows are not walked.
        notify("READY=1")
        log.info("%s is running, with its state in %s", agent.config.name, agent.config.state_dir)
        loops = agent.watch(), _report(agent), _obey(signals, agent, config_path)
        tasks = [asyncio.create_task(each) for each in loops]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        notify("STOPPING=1")
        for task in tasks:
            task.cancel()
        done.pop().result()
    log.info("stopped")


async def _ask_for_time() -> None:
    notify("STATUS=Starting", "EXTEND_TIMEOUT_USEC=120000000")
    await asyncio.sleep(4)
    log.info("still starting; a first start compiles the kernels, which can take minutes")
    while True:
        notify("STATUS=Compiling kernels and recovering", "EXTEND_TIMEOUT_USEC=120000000")
        await asyncio.sleep(5)


async def _report(agent: Agent) -> None:
    period_s = watchdog_s()
    while True:
        status = await agent.status()  # It passes through the engine, so a stuck one stops us.
        if period_s and agent.stalled_s < max(period_s / 2, 3):
            notify("WATCHDOG=1")
        link = "connected" if status["connected"] else "no broker"
        counts = f"{status['predictions']} predictions, {status['labels_learned']} learned"
        parts = link, status["mode"], counts, *status["warnings"][:1]
        notify(f"STATUS={printable('; '.join(parts))}")
        await asyncio.sleep(min(10, (period_s or 40) / 4))


async def _obey(signals: asyncio.Queue[int], agent: Agent, config_path: Path) -> None:
    while await signals.get() == signal.SIGHUP:
        notify("RELOADING=1")
        try:
            await agent.reload(_load(config_path))
        except UserError as error:
            log.error("the old config stays in force: %s", error)
        else:
            log.info("reloaded %s", config_path)
        notify("READY=1")
