"""EgoSchema: one object from `q_uid` to the index of an option, or the same pairs as a table for Kaggle."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from submissions.base import Format, MalformedError, members, show

OPTIONS = 5


class EgoSchema(Format):
    upload = "https://validation-server.onrender.com/api/upload/"

    def recognises(self, document: Any) -> bool:
        return isinstance(document, dict) and bool(document) and all(type(value) is int for value in document.values())

    def entries(self, document: Any) -> Iterable[tuple[str, Any]]:
        return members(document, '{"<q_uid>": 0 to 4}')

    def fault(self, value: Any, expected: None) -> str | None:
        if type(value) is not int:
            return "not a whole number (give the option's index, not its letter or text)"
        if not 0 <= value < OPTIONS:
            return f"outside 0 to {OPTIONS - 1} (options count from 0)"
        return None


class KaggleTable(EgoSchema):
    """Its document is the text of a CSV file, read as strictly as a server may read it."""

    upload = "https://www.kaggle.com/competitions/egoschema-public"
    suffix = ".csv"
    columns = ["q_uid", "answer"]

    def table(self, rows: Iterable[Iterable[Any]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.columns, *rows])
        return text.getvalue()

    def write(self, predictions: Mapping[str, Any], expected: Mapping[str, Any]) -> str:
        return self.table((id, predictions[id]) for id in expected)

    def parse(self, text: str) -> str:
        return text

    def entries(self, document: str) -> Iterable[tuple[str, Any]]:
        lines = csv.reader(io.StringIO(document, newline=""), strict=True)
        try:
            if next(lines, None) != self.columns:
                raise MalformedError("The first line must be q_uid,answer, with a comma and no other column.")
            for cells in filter(None, lines):
                if len(cells) != len(self.columns):
                    raise MalformedError(f"Line {lines.line_num} must have two cells; found {show.repr(cells)}.")
                id, answer = cells
                yield id, int(answer) if re.fullmatch(r"-?[0-9]{1,9}", answer) else answer
        except csv.Error as error:
            raise MalformedError(f"Line {lines.line_num}: not valid CSV ({error}).") from None


EGOSCHEMA, KAGGLE = EgoSchema(), KaggleTable()
