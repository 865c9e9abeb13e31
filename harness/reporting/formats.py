"""Tables as terminal text, Markdown, LaTeX and CSV. Whatever a cell holds stays text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import Any

from tabulate import tabulate

from harness.errors import unknown
from harness.reporting.grid import Cell, Table

SUFFIXES = {"markdown": ".md", "latex": ".tex", "csv": ".csv"}

_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "↓": r"$\downarrow$",
    "Δ": r"$\Delta$",
    "✓": r"\checkmark{}",
    "▽": r"$^{\scriptscriptstyle\bigtriangledown}$",
    "\N{EN DASH}": "--",
}
_LATEX_LETTER = re.compile("[ßøØæÆœŒłŁ]|[a-zA-Z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def named(format: str) -> str:
    """A format's name, given that or its suffix."""
    word = format.lower().removeprefix(".")
    name = next((name for name, suffix in SUFFIXES.items() if suffix == f".{word}"), word)
    if name not in WRITERS:
        raise unknown("format", format, WRITERS)
    return name


def one_line(text: str) -> str:
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def as_text(tables: Sequence[Table], styled: bool = False) -> str:
    """For a terminal; `styled` sets bold and underline with escape codes."""

    def write(cell: Cell, digits: int) -> str:
        code = {1: 1, 2: 4}.get(cell.place) if styled else None
        text = f"\x1b[{code}m{cell.text}\x1b[0m" if code else one_line(cell.text)
        indent = " " * (digits - len(cell.text)) if cell.facts else ""
        return indent + _annotated(text, cell)

    parts = []
    for table in tables:
        groups = [""] + [one_line(heading.group) for heading in table.headings]
        header = [[group if group != before else "" for before, group in pairwise(groups)]] if any(groups) else []
        header.append([one_line(heading.name) for heading in table.headings])
        cells = [row for block in table.blocks for row in block.rows]
        # Scores line up at the decimal point, whatever marks follow them.
        digits = [max(len(cell.text) if cell.facts else 0 for cell in column) for column in zip(*cells, strict=True)]
        rows = [list(map(write, row, digits)) for row in cells]
        lines = tabulate(header + rows, tablefmt="plain", disable_numparse=True, preserve_whitespace=True).splitlines()
        rule = "─" * max(len(re.sub(r"\x1b\[\dm", "", line)) for line in lines)
        written, rest = [one_line(table.title), rule, *lines[: len(header)]], iter(lines[len(header) :])
        for block in table.blocks:
            title = f"── {one_line(block.title)} " if block.title else ""
            written += [title + rule[len(title) :], *(next(rest) for _ in block.rows)]
        notes = [note for note in table.notes if styled or not note.startswith("Best in bold")]
        parts.append("\n".join([*written, rule, *textwrap.wrap(one_line(" ".join(notes)), max(len(rule), 80))]))
    return "\n\n".join(parts) + "\n"


def as_markdown(tables: Sequence[Table]) -> str:
    def write(cell: Cell) -> str:
        return _annotated({1: "**{}**", 2: "<ins>{}</ins>"}.get(cell.place, "{}").format(_markdown(cell.text)), cell)

    parts = []
    for table in tables:
        rows = []
        for block in table.blocks:
            if block.title:
                rows.append([f"*{_markdown(block.title)}*"] + [""] * (len(table.headings) - 1))
            rows += [list(map(write, row)) for row in block.rows]
        header = [_markdown(f"{heading.group} {heading.name}".strip()) for heading in table.headings]
        rule = ["---:" if heading.numeric else ":---" for heading in table.headings]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        parts.append(f"## {_markdown(table.title)}\n\n{grid}\n\n{_markdown(' '.join(table.notes))}".rstrip())
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    # Brackets are harmless unless they begin a link.
    return re.sub(r"[\\`*_<>|&~$#]|(?<=\])\(", r"\\\g<0>", one_line(text))


def _annotated(text: str, cell: Cell) -> str:
    return " ".join(filter(None, [text, cell.spread and f"±{cell.spread}", cell.mark]))


def as_latex(tables: Sequence[Table]) -> str:
    preamble = "% Needs \\usepackage{booktabs}. With graphicx too, a wide table shrinks to fit."
    return "\n\n".join([preamble, *map(_latex_table, tables)]) + "\n"


def _latex_table(table: Table) -> str:
    def write(cell: Cell) -> str:
        text = {1: r"\textbf{%s}", 2: r"\underline{%s}"}.get(cell.place, "%s") % _latex(cell.text)
        return text + (rf"{{\scriptsize$\pm${cell.spread}}}" if cell.spread else "") + _latex(cell.mark)

    def row(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    width, lines = len(table.headings), [r"\toprule"]
    if any(heading.group for heading in table.headings):
        spans, rules, first = [], "", 1
        for group, members in groupby(table.headings, lambda heading: heading.group):
            span = len(list(members))
            spans.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex(group)}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}" if group else ""
            first += span
        lines += [row(spans), rules]
    lines.append(row([_latex(heading.name) for heading in table.headings]))
    for block in table.blocks:
        lines.append(r"\midrule")
        if block.title:
            lines.append(row([rf"\multicolumn{{{width}}}{{l}}{{\emph{{{_latex(block.title)}}}}}"]))
        lines += [row(list(map(write, cells))) for cells in block.rows]
    columns = "".join("c" if heading.numeric else "l" for heading in table.headings)
    return "\n".join(
        [
            r"\begin{table*}[tp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\checkmark}{$\surd$}",
            rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}\smallskip",
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0",
            r"\end{table*}",
        ]
    )


def _latex(text: str) -> str:
    if re.fullmatch(r"[-+\[][-\d., ]+\]?", text):
        return text.replace("-", "$-$").replace("+", "$+$").replace("[", "{[}")
    # Braces keep two hyphens from becoming a dash.
    return "".join(map(_latex_character, re.sub("-(?=-)", "-\0", one_line(text))))


def _latex_character(character: str) -> str:
    if character == "\0":
        return "{}"
    accented = ord(character) < 0x180 and _LATEX_LETTER.fullmatch(unicodedata.normalize("NFD", character))
    # pdflatex stops at a character that its fonts lack, so that one is written as its code.
    return _LATEX.get(character, character if character.isascii() or accented else f"(U+{ord(character):04X})")


def facts(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """One record per score."""
    return [
        {"layout": table.layout, **cell.facts}
        for table in tables
        for block in table.blocks
        for row in block.rows
        for cell in row
        if cell.facts
    ]


def as_csv(tables: Sequence[Table]) -> str:
    records, text = facts(tables), io.StringIO()
    rows = [record.keys() for record in records[:1]] + [map(_csv, record.values()) for record in records]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _csv(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas.
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + one_line(value)
    return round(value, 6) if isinstance(value, float) else value


WRITERS: dict[str, Callable[[Sequence[Table]], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
}
