import pytest

from redpso.agent.runtime.cpu import Causes
from redpso.agent.runtime.governor import Effort, Governor, Load

COST = {Effort.FULL: 1.0, Effort.RED2: 0.3, Effort.PREDICT_ONLY: 0.15}


def simulate(demand, cpu_at, seconds):
    """Return (time, effort) at each change. `demand` is the CPU that full effort needs."""
    governor, queued_s, changes = Governor(), 0.0, []
    for step in range(2 * seconds):
        now, effort = step / 2, governor.effort
        needed, cpu = demand * COST[effort], cpu_at(now)
        queued_s = max(0, queued_s + (1 - cpu / needed) / 2)
        busy = 1 if queued_s else needed / cpu
        load = Load(queued_s, busy, busy * cpu)
        if governor.observe(load, now):
            governor.offer(cpu, load, now)
        if governor.effort is not effort:
            changes.append((now, governor.effort))
    return changes


def test_starvation_sheds_soon_and_returns_once_without_flapping():
    (down, low), (up, high) = simulate(0.5, lambda now: 0.25 if 10 < now < 600 else 1, 900)
    assert (low, high) == (Effort.RED2, Effort.FULL)
    assert down < 15
    assert 600 < up < 660


def test_it_sheds_as_soon_when_the_backlog_grows_slowly():
    (down, low), *_ = simulate(0.5, lambda now: 0.42 if now > 10 else 1, 30)
    assert low is Effort.RED2 and down < 15


def test_learning_is_put_off_when_red2_is_not_enough():
    changes = simulate(0.5, lambda now: 0.1 if now < 100 else 1, 300)
    efforts = [effort for _, effort in changes]
    assert efforts[:2] == [Effort.RED2, Effort.PREDICT_ONLY]
    assert efforts.index(Effort.FULL) == len(efforts) - 1


def test_a_short_hiccup_changes_nothing():
    assert simulate(0.5, lambda now: 0.01 if 10 < now <= 11 else 1, 100) == []


def test_a_lasting_overload_is_tried_ever_more_rarely():
    tries = [now for now, effort in simulate(1.5, lambda _: 1, 3600) if effort is Effort.FULL]
    assert len(tries) < 12
    assert tries[-1] - tries[-2] > 600


@pytest.mark.parametrize(
    ("cgroup", "mount", "stat"),
    [
        ("0::/system.slice/a.service", "none /cg cgroup2 rw 0 0", "cg/system.slice/cpu.stat"),
        ("3:cpu,cpuacct:/a", "none /cg/cpu cgroup rw,cpu,cpuacct 0 0", "cg/cpu/a/cpu.stat"),
    ],
)
def test_the_likely_cause_is_named(tmp_path, cgroup, mount, stat):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    write("proc/self/cgroup", cgroup)
    write("proc/self/mounts", mount)
    write(stat, "nr_periods 9\nnr_throttled 4")
    causes, starved = Causes(tmp_path), Load(busy=1, cpu=0.3)
    assert causes.likely(starved) == "other processes"
    assert "more input" in causes.likely(Load(busy=1, cpu=0.95))
    write(stat, "nr_periods 19\nnr_throttled 12")
    assert "quota" in causes.likely(starved)
    write("sys/class/thermal/thermal_zone0/temp", "83000")
    assert causes.likely(starved) == "heat"
