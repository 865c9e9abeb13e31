import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.benchmarks.choices import read_choice
from harness.metrics.free_text import same_meaning
from harness.samples import Answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Yes.", "yes"),
        ("**No**, he did not.", "no"),
        ("Yes, there is no water left.", "yes"),
        ("Answer: yes", "yes"),
        ("The answer is a watermelon.", "watermelon"),
        ("On top of the plate!", "on top of plate"),
        ("cutting board", "cutting-board"),
        ("Two.", "2"),
        ("It\u2019s open", "its open"),
        ("$2.50.", "$2.50"),
        ("1,000", "1000"),
    ],
)
def test_form_is_forgiven(reply, answer):
    assert same_meaning(reply, Answer(answer))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Yes or no", "yes"),
        ("Yes. No.", "yes"),
        ("No one knows.", "no"),
        ("Maybe, yes", "yes"),
        ("Yes, or no.", "yes"),
        ("No, or maybe yes", "no"),
        ("1/2", "1-2"),
        ("knife or fork", "knife"),
        ("not open", "open"),
        ("plate on top of cup", "cup on top of plate"),
        ("2 50", "2.50"),
        ("5", "-5"),
        ("5", ".5"),
        ("A3", "A4"),
        ("gate2", "gate1"),
        ("vitamin", "vitamin A"),
        ("", "the"),
        ("!", "?"),
        ("कल", "काल"),
    ],
)
def test_content_is_not(reply, answer):
    assert not same_meaning(reply, Answer(answer))


@given(st.text())
def test_what_is_right_by_default_stays_right(answer):
    assert same_meaning(f" {answer.casefold()}\n", Answer(answer))


CHOICES = ("on the sofa", "a cup", "C washes the dog of C.", "on the floor")


@pytest.mark.parametrize(
    ("reply", "position"),
    [
        *((reply, 1) for reply in ("B", "b", "(B)", "B.", "**B**", "Answer: B", "The answer is (B).", "Option B")),
        *((reply, 1) for reply in ("B. a cup", "B a cup", "A cup.", "B) a", "B. It holds coffee.", "B\nIt is round.")),
        ("C washes the dog of C.", 2),
        ("D. on the", 3),
        *((reply, 1) for reply in ('"B"', "`B`", "B,", "The correct option is B", "cup", "B. C drinks from a mug.")),
        *((reply, None) for reply in ("A\nB\nC\nD", "(a) or (b)", "A. Or maybe C", "B. The correct answer is C")),
        *((reply, None) for reply in ("A. on the sofa or a cup", "C. on the floor, I think", "A. No, B is right")),
        *((reply, None) for reply in ("", "E", "2", "I don't know", "A man sits", "C washes a cat", "on the")),
        *((reply, None) for reply in ("A or B", "A, B", "A. or B.", "(A) (B)", "A. on the sofa\nB. a cup", "A. a cup")),
    ],
)
def test_a_reply_names_one_choice_or_none(reply, position):
    assert read_choice(reply, CHOICES) == position


def test_a_reply_in_words_is_read_alike_wherever_its_choice_stands():
    assert (read_choice("A cup.", ("cup", "mug")), read_choice("A cup.", ("mug", "cup"))) == (0, 1)
    assert read_choice("The cup", ("a cup", "the cup")) == 1
    assert read_choice("cup", ("a cup", "the cup")) is None


def test_a_number_is_a_choices_text_and_never_its_position():
    assert read_choice("2", ("2", "3", "4")) == 0


@given(st.text(), st.lists(st.text(), min_size=2, max_size=5))
def test_any_reply_can_be_read(reply, choices):
    assert read_choice(reply, choices) in (None, *range(len(choices)))
