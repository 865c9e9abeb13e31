"""The file formats of the challenge servers, as pure functions on their documents."""

from submissions.anticipation import LTA, Taxonomy
from submissions.base import Format, MalformedError, Reading, RepeatedKeyError, parse
from submissions.egoschema import EGOSCHEMA, KAGGLE
from submissions.social import LAM, TTM
from submissions.state_change import OSCC, PNR, Window

__all__ = [
    "EGOSCHEMA",
    "KAGGLE",
    "LAM",
    "LTA",
    "OSCC",
    "PNR",
    "TTM",
    "Format",
    "MalformedError",
    "Reading",
    "RepeatedKeyError",
    "Taxonomy",
    "Window",
    "parse",
]
