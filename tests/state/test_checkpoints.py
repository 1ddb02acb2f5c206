import hashlib
import zlib

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redpso.state import checkpoint_file
from redpso.state.checkpoint_file import Summary
from redpso.state.checkpoints import Checkpoints
from redpso.state.errors import DamagedError, StateError

plain_data = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | st.binary() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def summary(seq=1, created=0.0, requested=False):
    return Summary(
        seq=seq,
        created=created,
        reason="test",
        requested=requested,
        position=100 * seq,
        variant="red2",
        labels_learned=0,
        blocks=0,
        classes=[],
        accuracy=None,
    )


def forged(state):
    """Return a checkpoint with a right checksum around any bytes."""
    envelope = msgpack.unpackb(checkpoint_file.pack(summary(), {}))
    checksum = hashlib.sha256(envelope["summary"] + state).digest()
    return msgpack.packb({**envelope, "state": state, "sha256": checksum})


@seeded
@given(st.dictionaries(st.text(), plain_data))
def test_what_is_packed_comes_back(state):
    assert checkpoint_file.unpack(checkpoint_file.pack(summary(), state), "f") == (summary(), state)


def test_every_flipped_bit_and_every_cut_is_noticed():
    data = checkpoint_file.pack(summary(), {"model": {"a": b"\1\2\3"}})
    for at in range(len(data)):
        flips = [data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for bit in range(8)]
        for damaged in (data[:at], *flips):
            with pytest.raises(StateError):
                checkpoint_file.unpack(damaged, "f")


@seeded
@given(st.binary() | plain_data.map(msgpack.packb))
def test_a_forged_state_is_a_map_or_refused(packed):
    try:
        assert isinstance(checkpoint_file.unpack(forged(zlib.compress(packed)), "f")[1], dict)
    except DamagedError as error:
        assert "f is damaged" in str(error)


@pytest.mark.parametrize(
    "packed",
    [
        b"\x91" * 100_000,
        b"\xdd\xff\xff\xff\xff",
        b"\x81\x90\x00",
        b"\x81\xa1a\xdc\x00\x20" + (b"\xdc\xff\xff" + b"\x90" * 65_535) * 32,
    ],
    ids=["deep", "claims to be long", "list as key", "millions of lists"],
)
def test_a_bomb_is_refused(packed):
    with pytest.raises(DamagedError):
        checkpoint_file.unpack(forged(zlib.compress(packed)), "f")


def test_a_state_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(checkpoint_file, "STATE_BYTES_MAX", 1 << 20)
    with pytest.raises(DamagedError, match="over 1 MB"):
        checkpoint_file.unpack(checkpoint_file.pack(summary(), {"a": bytes(2 << 20)}), "f")


def test_recent_daily_and_requested_checkpoints_are_kept(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for seq in range(1, 81):
        needed = checkpoints.save(summary(seq, (seq - 1) * 21_600, requested=seq == 3), {})
    assert checkpoints.seqs() == [3, *range(25, 77, 4), 77, 78, 79, 80]
    assert needed == 7_700
    checkpoints.save(summary(81, created=5), {})  # The clock has stepped back.
    assert checkpoints.seqs()[-1] == 81


def test_an_agent_reads_its_own_checkpoint_however_large(tmp_path):
    state = {"windows": [None] * 300_000}
    Checkpoints(tmp_path).save(summary(), state)
    assert Checkpoints(tmp_path).load(1)[1] == state
