"""The challenge formats as pure functions: what is written reads back, and no damage passes."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submissions import EGOSCHEMA, LAM, LTA, OSCC, PNR, TTM, MalformedError, Taxonomy, Window, parse

IDS = ["a_7", "b_7", "b_8"]
LTA_ANSWER = {"verb": [[3] * 20] * 5, "noun": [[400] * 20] * 5}
CASES = {
    "ttm": (TTM, dict(zip(IDS, [[0, 4], [2], [1, 2, 30]], strict=True)), st.floats(0, 1), 0.25),
    "ttm-val": (TTM, dict.fromkeys(IDS), st.floats(0, 1), 0.25),
    "lam": (LAM, dict.fromkeys(f"v/track_1/{id}" for id in IDS), st.floats(0, 1), 0.25),
    "pnr": (PNR, dict.fromkeys(IDS, Window(9000, 200)), st.floats(0, 200), 87.5),
    "oscc": (OSCC, dict.fromkeys(IDS), st.booleans(), True),
    "egoschema": (EGOSCHEMA, dict.fromkeys(IDS), st.integers(0, 4), 2),
    "lta": (
        LTA,
        dict.fromkeys(IDS, Taxonomy(115, 478)),
        st.builds(
            lambda v, n: {"verb": [[v] * 20] * 5, "noun": [[n] * 20] * 5}, st.integers(0, 114), st.integers(0, 477)
        ),
        LTA_ANSWER,
    ),
}
each_format = pytest.mark.parametrize("name", CASES)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "1", "a_7", "1.0"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["results", "unique_id", "pnr_frame", "verb", "noun", "a_7"]), inner)
    ),
    max_leaves=6,
)


def clean(name, value=None):
    format, expected, _, usual = CASES[name]
    document = format.write(dict.fromkeys(expected, usual if value is None else value), expected)
    return format, expected, json.loads(json.dumps(document))


def leaves(document):
    """Each container with the key of one plain value in it."""
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        yield from leaves(value) if isinstance(value, dict | list) else [(document, key)]


def test_documents_have_the_official_shape():
    assert TTM.write({"s": 0.73, "faceless": 0.1}, {"s": [0, 4], "faceless": []}) == {
        "version": "1.0",
        "challenge": "ego4d_talking_to_me",
        "results": [{"video_id": "s", "frame_id": frame, "label": 1, "score": 0.73} for frame in ("0", "4")],
    }
    assert LAM.write({"v/t/u": 0.12}, {"v/t/u": None}) == {
        "version": "1.0",
        "challenge": "ego4d_looking_at_me",
        "results": [{"video_id": "v", "unique_id": "u", "track_id": "t", "label": 1, "score": 0.12}],
    }
    assert PNR.write({"u": 85.3125}, {"u": Window(0, 195)}) == [{"unique_id": "u", "pnr_frame": 85.3125}]
    assert OSCC.write({"u": True}, {"u": None}) == [{"unique_id": "u", "state_change": True}]
    assert LTA.write({"c_7": LTA_ANSWER}, {"c_7": Taxonomy(115, 478)}) == {"c_7": LTA_ANSWER}
    assert EGOSCHEMA.write({"q": 4}, {"q": None}) == {"q": 4}


@each_format
@given(data=st.data())
def test_predictions_come_back_to_the_last_bit(name, data):
    format, expected, values, _ = CASES[name]
    predictions = {id: data.draw(values) for id in expected}
    document = parse(json.dumps(format.write(predictions, expected)))
    assert format.recognises(document)
    assert format.read(document, expected).predictions == predictions


@each_format
@given(place=st.integers(0, 10**6), wrong=st.sampled_from([None, math.nan, math.inf, -1, 10**400, "x", [], {}, "flip"]))
def test_one_wrong_value_anywhere_is_an_error(name, place, wrong):
    format, expected, document = clean(name)
    spots = list(leaves(document))
    container, key = spots[place % len(spots)]
    if wrong == "flip":
        wrong = 1 if container[key] is True else True
    container[key] = wrong
    reading = format.read(document, expected)
    assert reading.errors
    assert not reading.predictions


@each_format
@given(document=anything)
def test_any_other_document_is_reported_without_an_exception(name, document):
    format, expected, _ = clean(name)
    format.recognises(document)
    assert format.read(document, expected).errors


@each_format
def test_each_key_is_needed_exactly_once(name):
    format, expected, document = clean(name)
    entries = list(format.entries(document))
    (first, value), stranger = entries[0], "stranger/0/0"
    assert format.check(entries[::-1], expected).valid
    assert format.check(entries[1:], expected).errors == [f"1 entry is missing: {first!r}."]
    assert format.check([*entries, entries[0]], expected).errors == [f"1 entry is repeated: {first!r}."]
    extended = [*entries, (stranger, value)]
    assert format.check(extended, expected).errors == [f"1 entry is not in this split: {stranger!r}."]
    spared = format.check(extended, expected, lambda: {stranger})
    assert spared.valid
    assert spared.predictions.keys() == expected.keys()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("pnr", 9087, "absolute frame"),
        ("pnr", 302.9, "seconds of the video"),
        ("pnr", 2.9, "look like seconds"),
        ("pnr", 7, "look like indices"),
        ("pnr", 0.44, "look like fractions"),
        ("pnr", 200.5, "outside the window"),
        ("lta", {"verb": [[3] * 5] * 20, "noun": [[3] * 5] * 20}, "transposed"),
        ("lta", {"verb": LTA_ANSWER["noun"], "noun": LTA_ANSWER["verb"]}, "swapped"),
        ("lta", {**LTA_ANSWER, "verb": [[3] * 20]}, "not 5 lists of 20 verbs"),
        ("lta", {**LTA_ANSWER, "noun": [[478] * 20] * 5}, "0 to 477"),
        ("lta", {**LTA_ANSWER, "noun": [[4.0] * 20] * 5}, "whole numbers"),
        ("ttm", 2.4, "logit"),
        ("oscc", "true", "true or false"),
        ("egoschema", "C", "letter"),
        ("egoschema", 5, "count from 0"),
    ],
)
def test_likely_slips_are_named(name, value, words):
    format, expected, document = clean(name, value)
    reading = format.read(document, expected)
    assert not reading.valid
    assert words in " ".join(reading.errors + reading.slips)


def test_some_early_keyframes_are_no_slip():
    expected = CASES["pnr"][1]
    for values in ([0, 0, 0], [0, 3, 16]):
        assert PNR.read(PNR.write(dict(zip(IDS, values, strict=True)), expected), expected).valid


def test_ttm_takes_either_form_of_frame_but_not_padding_or_a_decision():
    _, expected, document = clean("ttm")
    row = document["results"][1]
    row["frame_id"] = 4
    assert TTM.read(document, expected).valid
    row["label"] = 0
    assert "not the decision" in TTM.read(document, expected).errors[0]
    row.update(label=1, frame_id="004")
    assert TTM.read(document, expected).errors[0] == "1 entry is missing: 'a_7/4'."


def test_a_labelled_ttm_segment_is_the_mean_of_its_rows():
    document = TTM.document([(("s", "3"), 0.25), (("s", "9"), 0.75), *((("t", str(i)), 0.1) for i in range(3))])
    assert TTM.read(document, {"s": None, "t": None}).predictions == {"s": 0.5, "t": 0.1}


def test_only_the_first_offenders_are_listed():
    errors = OSCC.read([], dict.fromkeys(map(str, range(2000)))).errors
    assert errors == ["2,000 entries are missing: '0'; '1'; '2'; '3'; '4'; and 1,995 more."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"q": 1, "r": 0, "q": 2}', "repeated: 'q'"),
        ('[{"pnr_frame": 1, "pnr_frame": 2}]', "repeated: 'pnr_frame'"),
        ('{\n"q": 1,', "Line 2"),
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["key", "field", "cut", "empty", "deep"],
)
def test_text_that_is_not_one_clear_document_is_refused(text, words):
    with pytest.raises(MalformedError, match=words):
        parse(text)
