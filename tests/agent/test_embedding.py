"""`Agent` on a host's event loop."""

import asyncio
import logging
import shutil
import signal
import threading
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import plant
from support.broker import wait_until
from support.daemon import DATA, LABEL

from redpso.agent import Agent, UserError
from redpso.agent.control.client import ask
from redpso.agent.runtime import readers
from redpso.state.database import Database


def test_it_works_without_a_broker_and_leaves_the_host_alone(tmp_path):
    def hosts_own():
        handlers = [signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGHUP)]
        return handlers, logging.getLogger().handlers[:], logging.getLogger("redpso").handlers[:]

    async def host():
        before = hosts_own()
        async with Agent(plant.config(tmp_path / ("long" * 40))) as agent:
            answers = [await agent.feed(*each) for each in plant.traffic(50, delay=5)]
            reader = agent.predictions()
            read = [await anext(reader)]
            assert hosts_own() == before
            assert await agent.checkpoint() == 1
        assert read + [each async for each in reader] == list(chain(*answers))
        assert len(asyncio.all_tasks()) == 1
        with pytest.raises(UserError, match="not running"):
            await agent.status()
        async with agent:
            return await agent.status()

    assert asyncio.run(host())["labels_learned"] == 50


def test_it_takes_paths_buffers_and_numpy_values(tmp_path):
    async def host():
        settings = {"state_dir": tmp_path, "inputs": [{"topic": "t", "id": "id"}]}
        payloads = bytearray(b'{"id": 1, "a": 1}'), {"id": np.int64(2), "a": np.float32(1)}
        async with Agent(settings) as agent:
            return [(await agent.feed("t", payload))[0].id for payload in payloads]

    assert asyncio.run(host()) == ["1", "2"]


def test_an_error_in_the_host_loses_nothing(tmp_path):
    async def host():
        with pytest.raises(ZeroDivisionError):
            async with Agent(plant.config(tmp_path)) as agent:
                await agent.feed(DATA, {"id": 1, "a": 1})
                raise ZeroDivisionError
        async with agent:
            await agent.feed(LABEL, '{"id": 1, "label": "ok"}')
            return await agent.status()

    assert asyncio.run(host())["labels_learned"] == 1


def test_a_host_that_is_cancelled_as_it_leaves_loses_nothing(tmp_path):
    agent = Agent(plant.config(tmp_path))

    async def work():
        async with agent:
            await agent.feed(DATA, {"id": 1, "a": 1})
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)

    async def host():
        early_reader = asyncio.ensure_future(anext(agent.predictions()))
        await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(work())
        async with agent:
            return (await early_reader).id, (await agent.status())["readings"]

    assert asyncio.run(host()) == ("1", 1)


def test_a_slow_reader_misses_no_prediction(peer, daemon, monkeypatch):
    monkeypatch.setattr(readers, "UNREAD_MAX", 10)

    async def host():
        ids = []
        async with Agent.from_file(daemon.config) as agent, asyncio.timeout(60):
            for reading, _ in plant.rows(700):
                peer.send(DATA, reading)
            async for prediction in agent.predictions():
                await asyncio.sleep(0.001)
                ids.append(prediction.id)
                if len(ids) == 700:
                    return ids
        return None

    assert asyncio.run(host()) == [f"r0-{number}" for number in range(700)]


def test_an_idle_agent_writes_nothing(peer, tmp_path, broker):
    async def host():
        tables = {"mqtt": {"url": broker.url}, "store": {"commit_interval_s": 0.05}}
        async with Agent(plant.config(tmp_path / "state", **tables)) as agent:
            await agent.feed(DATA, {"id": 1, "a": 1})
            await agent.checkpoint()
            await asyncio.sleep(0.5)
            before = written(tmp_path / "state")
            await asyncio.sleep(1.2)
            assert written(tmp_path / "state") == before

    def written(folder: Path):
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    asyncio.run(host())


def test_input_waits_for_a_slow_disk_instead_of_filling_the_memory(
    peer, broker, tmp_path, monkeypatch
):
    disk_answers, sync = threading.Event(), Database._sync
    monkeypatch.setattr(Database, "_sync", lambda *given: disk_answers.wait(60) and sync(*given))

    async def answered(at_least):
        while (count := len(peer.heard("prediction"))) < at_least:
            await asyncio.sleep(0.05)
        return count

    async def host():
        disk_answers.set()
        async with Agent(plant.config(tmp_path / "state", mqtt={"url": broker.url})) as agent:
            while not (await agent.status())["connected"]:
                await asyncio.sleep(0.05)
            disk_answers.clear()
            for start in range(0, 60_000, 1_000):
                peer.send(DATA, [{"id": start + at, "a": at % 7} for at in range(1_000)])
            await answered(5_000)
            await asyncio.sleep(2)
            meanwhile = await answered(0)
            disk_answers.set()
            return meanwhile, await answered(60_000)

    meanwhile, in_the_end = asyncio.run(asyncio.wait_for(host(), 60))
    assert meanwhile < 30_000 < in_the_end == 60_000


def test_a_reload_loses_no_prediction(peer, broker, tmp_path):
    def settings(keepalive_s):
        return plant.config(
            tmp_path / "state", mqtt={"url": broker.url, "keepalive_s": keepalive_s}
        )

    async def host():
        fed = 0
        async with Agent(settings(60)) as agent:
            for keepalive_s in (60, 30, 40):
                reloading = asyncio.create_task(agent.reload(settings(keepalive_s)))
                while not reloading.done():
                    fed += len(await agent.feed(DATA, {"id": fed, "a": 1}))
                await reloading
        return fed

    fed = asyncio.run(host())
    wait_until(lambda: len({each["id"] for each in peer.heard("prediction")}) == fed)


def test_an_iterator_listens_from_the_start_and_outlives_a_timeout(tmp_path):
    async def host():
        async with Agent(plant.config(tmp_path)) as agent:
            first, second = agent.predictions(), agent.predictions()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(first), 0.01)
            await agent.feed(DATA, [{"a": number} for number in range(2_000)])
            watching = asyncio.create_task(agent.watch())
            await asyncio.sleep(0)
        await watching
        return [len([each async for each in reader]) for reader in (first, second)]

    assert asyncio.run(host()) == [2_000, 2_000]


def test_feeding_holds_neither_unread_nor_unsaved_rows_without_bound(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(readers, "UNREAD_KEPT", 5_000)

    async def host():
        async with Agent(plant.config(tmp_path)) as agent:
            reader = agent.predictions()
            await agent.feed(DATA, [{"a": number % 7} for number in range(20_000)])
            shutil.copytree(tmp_path, copy, ignore=shutil.ignore_patterns("*.sock"))
        async with Agent(plant.config(copy)) as crashed:
            return len([each async for each in reader]), (await crashed.status())["readings"]

    copy = tmp_path.with_name(f"{tmp_path.name}-copy")
    assert asyncio.run(host()) == (5_000, 20_000)
    assert "unread predictions" in caplog.text


def test_the_host_may_change_its_folder_and_send_pandas_values(tmp_path, monkeypatch):
    async def host():
        monkeypatch.chdir(tmp_path)
        async with Agent({"state_dir": "state", "inputs": [{"topic": "t"}]}) as agent:
            monkeypatch.chdir("/")
            [answer] = await agent.feed("t", {"time": moment, "a": 1, "b": pd.NA})
            return answer.time, await agent.checkpoint()

    moment = pd.Timestamp("2026-05-04T10:00Z")
    assert asyncio.run(host()) == (moment, 1)


def test_a_cancelled_reload_is_carried_through(tmp_path, broker):
    async def host():
        settings = plant.config(tmp_path, mqtt={"url": broker.url})
        changed = plant.config(tmp_path, mqtt={"url": broker.url, "keepalive_s": 30})
        async with Agent(settings) as agent:
            reloading = asyncio.create_task(agent.reload(changed))
            await asyncio.sleep(0)
            reloading.cancel()
        return agent.config == changed

    assert asyncio.run(host())


def test_a_stop_is_no_silence_without_a_broker_either(tmp_path, monkeypatch):
    async def host():
        agent = Agent(plant.config(tmp_path, monitor={"alarms": {"silent_after_s": 20}}))
        async with agent:
            await agent.feed(DATA, {"a": 1})
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 40)
        async with agent:
            await asyncio.sleep(1.3)
            return (await agent.status())["alarms"]["on"]

    assert asyncio.run(host()) == 0


def test_it_starts_though_the_host_opens_files_meanwhile(tmp_path, monkeypatch):
    start_server = asyncio.start_unix_server

    async def with_a_file_open(*arguments, **options):
        with ExitStack() as files:  # One takes the number through which the socket was bound.
            for _ in range(50):
                files.enter_context(Path(__file__).open())
            return await start_server(*arguments, **options)

    async def host():
        async with Agent(plant.config(tmp_path)) as agent:
            return await asyncio.to_thread(ask, agent.config.state_dir, "status")

    monkeypatch.setattr(asyncio, "start_unix_server", with_a_file_open)
    assert asyncio.run(host())["readings"] == 0
