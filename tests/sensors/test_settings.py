import pytest
from support.sensors import Site, site_for


@pytest.mark.parametrize("topic", ["$share/g/p/{source}/data", "$queue/p/#"])
def test_a_shared_subscription_is_refused(topic):
    with pytest.raises(ValueError, match="shared subscription"):
        Site({"topic": topic})
    with pytest.raises(ValueError, match="shared subscription"):
        Site(labels={"topic": topic})


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("%d.%m.%Y %H:%m", "twice"), ("%Y %Q", "bad directive"), ("%Y %", "stray")],
)
def test_a_time_format_that_can_read_nothing_is_refused(pattern, cause):
    with pytest.raises(ValueError, match=f"time_format.*{cause}"):
        site_for("json", time_format=pattern)


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"topic": "p/{source}/data"}, {"topic": "p/{source}/label"}),
        ({"topic": "p/+/data", "source": "7.0"}, {"topic": "p/+/label", "source": "7.00"}),
    ],
)
def test_a_source_has_one_spelling_wherever_it_is_named(settings, labels):
    site = Site(settings, labels=labels)
    [reading] = site.decode("p/7.0/data", {"a": 1}).readings
    [label] = site.decode("p/7.00/label", {"id": 1, "label": "ok"}).labels
    assert reading.source == label.source == "7"
