from redpso.state.receipts import Receipts


def test_only_a_flagged_packet_with_the_same_id_and_content_is_a_repeat():
    receipts = Receipts()
    assert not receipts.is_repeat(1, True, "a", b"1")  # Flagged, but never read.
    assert receipts.is_repeat(1, True, "a", b"1")
    assert not receipts.is_repeat(1, False, "a", b"1")
    assert not receipts.is_repeat(1, True, "b", b"1")
    recalled = Receipts()
    recalled.recall(receipts.unsaved)
    assert recalled.is_repeat(1, True, "b", b"1")
    receipts.reset()
    recalled.recall(receipts.unsaved)
    assert not recalled.is_repeat(1, True, "b", b"1")


def test_identical_readings_survive_the_wrap_of_packet_ids():
    receipts = Receipts()
    for count in range(140_000):
        assert not receipts.is_repeat(count % 65_535 + 1, True, "a", b"1")
        assert receipts.skipped(count % 65_535 + 1) == 0


def test_gaps_count_only_for_a_broker_that_numbers_in_order():
    orderly, other = Receipts(), Receipts()
    assert sum(map(orderly.skipped, [*range(1, 20), 25, 26, 24, 25, 26, 27])) == 5
    assert sum(map(other.skipped, range(1, 300, 7))) == 0
