import pytest

from redpso.sensors.files import FileError
from redpso.sensors.values import NO_ANSWER


def labelled(labels):
    return "x,state\n" + "".join(f"{n * n % 7},{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "choices", "classes"),
    [
        ("OK ok Fault ok", {}, "ok ok Fault ok"),
        ("OK ok Fault ok", {"exact_labels": True}, "OK ok Fault ok"),
        ("OK ok ok", {"usual_classes": ["Ok"]}, "Ok Ok Ok"),
        ("Co CO Co", {"usual_classes": ["Co", "CO"]}, "Co CO Co"),
        ("usé use\u0301 usé. usé", {}, "usé usé usé usé"),
        ("ok ok\0 ok", {}, "ok ok ok"),
        ("TRUE FALSE True", {}, "true false true"),
        ("a A b a", {"exact_labels": True}, "a A b a"),
        ("a A b a", {"exact_labels": False}, "a a b a"),
        ("ok NA - Unknown #VALUE! #DIV/0! worn", {}, "ok _ _ _ _ _ worn"),
        ("ok NA - Unknown #VALUE! None", {"exact_labels": True}, "ok NA - _ _ None"),
        ("ok ? Unknown #REF!", {"usual_classes": ["?", "unknown", "#REF!"]}, "ok ? unknown #REF!"),
        ("none worn None none", {}, "none worn none none"),
        ("ok worn None", {"exact_labels": False}, "ok worn _"),
        ("+ - +", {}, "+ - +"),
        ("K Na NA NA", {}, "K Na _ _"),
    ],
)
def test_labels_become_classes(read, labels, choices, classes):
    column = read(labelled(labels.split()), **choices).labels
    assert [name or "_" for name in column.values()] == classes.split()
    assert sorted(column.categories) == sorted({*classes.split()} - {"_"})


def test_what_is_no_answer_live_is_none_in_a_file(read):
    table = read(labelled(["ok", *sorted(NO_ANSWER)]), exact_labels=True)
    assert table.labels.values() == ["ok"] + [None] * len(NO_ANSWER)


def test_what_was_made_of_the_labels_is_reported(read):
    notes = " ".join(read(labelled(["ok", "OK", "ok", "NA", "NA"])).notes)
    assert "'OK' as 'ok'" in notes
    assert "2 labels mean no answer" in notes


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("a A b B", "'A' and 'a'"), ("ok worn None", "'None'"), ("worn - -", "'-'")],
)
def test_an_ambiguous_label_is_refused(read, labels, cause):
    with pytest.raises(FileError, match=f"{cause} may be .* --exact-labels .* --tidy-labels"):
        read(labelled(labels.split()))
