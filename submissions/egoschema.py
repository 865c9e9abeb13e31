"""EgoSchema: one object from `q_uid` to the index of an option, or the same pairs as a table for Kaggle."""

from collections.abc import Iterable
from typing import Any

from submissions.base import Format, members

OPTIONS = 5


class EgoSchema(Format):
    upload = "https://validation-server.onrender.com/api/upload/"
    table_upload = "https://www.kaggle.com/competitions/egoschema-public"
    columns = ("q_uid", "answer")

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


EGOSCHEMA = EgoSchema()
