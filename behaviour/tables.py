"""The one reader of users' tables, and the one writer of ours."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from statistics import median_low

import pandas as pd

from behaviour.atomic import write_json, write_text
from behaviour.problems import ExitCode, blaming, refuse

MAX_TABLE_BYTES = 200_000_000
IDENTIFIERS = ("subject", "participant_id")

_MISSING = ("", "n/a", "na", "nan", "#n/a")
_COMMA_NUMBER = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
_POINT_NUMBER = _COMMA_NUMBER.replace(",", r"\.")
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
_FORMULA_START = r"(?=[=+\-@])"
_HEAD_LINES = 200


def column_name(name: str) -> str:
    """The spelling under which `read_table` returns a column."""
    return re.sub(r"\s+", "_", name.strip().lower())


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """A user's UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > max_bytes:
            raise refuse(f"The file is over the limit of {max_bytes:,} bytes.", "Split it.", path)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        cause = f"The file cannot be read: {error.strerror}."
        raise refuse(cause, "Check the path.", path, ExitCode.MISSING_INPUT) from None
    except UnicodeDecodeError:
        raise refuse("The file is not UTF-8 text.", "Save it again as UTF-8.", path) from None


def read_table(path: Path, text: Collection[str] = IDENTIFIERS) -> pd.DataFrame:
    """Read a table separated by tabs, commas or semicolons, as people save it.

    The index is each row's line in the file. Columns that hold only numbers are numeric, except
    those named in `text`. Missing values are NaN.
    """
    content = read_text(path)
    with blaming(path):
        cells = _cells(content)
        return _with_numbers(cells, text)


def write_table(
    path: Path, frame: pd.DataFrame, columns: Mapping[str, str], **extra: object
) -> None:
    """Write a BIDS TSV, and a sidecar with the described columns and any `extra` keys."""
    shown = frame.rename(columns=_inert).apply(
        lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_inert)
    )
    write_text(path, shown.to_csv(sep="\t", index=False, na_rep="n/a", lineterminator="\n"))
    described = {name: {"Description": columns[name]} for name in frame if name in columns}
    write_json(path.with_suffix(".json"), described | extra)


def _inert(value: object) -> object:
    """Keep a spreadsheet from running text as a formula. `read_table` undoes this."""
    return re.sub(f"^{_FORMULA_START}", "'", value) if isinstance(value, str) else value


def _rows(content: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(
        io.StringIO(content), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        return {reader.line_num: row for row in reader if any(map(str.strip, row))}  # noqa: B035
    except csv.Error as error:
        raise refuse(f"Line {reader.line_num}: {error}.", "Check its quotation marks.") from None


def _extent(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row) if cell.strip()) + 1


def _delimiter(content: str) -> str:
    """Tabs, then semicolons, win over commas, which may be decimal."""
    lines = [line for line in content.split("\n", _HEAD_LINES)[:_HEAD_LINES] if line.strip()]
    return next((d for d in "\t;" if 2 * sum(d in line for line in lines) > len(lines)), ",")


def _cells(content: str) -> pd.DataFrame:
    delimiter = _delimiter(content)
    rows = _rows(content, delimiter)
    if not rows:
        raise refuse("The file is empty.", "Give a table with a header row.")
    # A title is narrower than the table under it.
    extents = {line: _extent(row) for line, row in rows.items()}
    usual = median_low(extents.values())
    header_line = next(line for line, extent in extents.items() if extent >= usual)
    width = extents[header_line]
    names = [column_name(name) or "unnamed" for name in rows[header_line][:width]]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        cause = f"Line {header_line}, the header, repeats: {', '.join(twice)}."
        raise refuse(cause, "Give each column its own name.")
    body = {line: row for line, row in rows.items() if line > header_line}
    for line, row in body.items():
        if any("\n" in cell and cell.count(delimiter) >= width - 1 for cell in row):
            cause = f"A quotation that ends on line {line} seems to swallow whole rows."
            raise refuse(cause, 'Remove the stray quotation marks, or write them as """".')
        if len(row) < width or extents[line] > width:
            cause = f"Line {line} has {len(row)} cells, but the header has {width}."
            raise refuse(cause, "Give every row one cell per column, with n/a for a missing value.")
    index = pd.Index(list(body), name="line", dtype=int)
    cells = pd.DataFrame([row[:width] for row in body.values()], index, names, dtype="str")
    for name in names:
        values = cells[name].str.strip().str.replace(f"^'{_FORMULA_START}", "", regex=True)
        cells[name] = values.mask(values.str.lower().isin(_MISSING))
    return cells


def _with_numbers(cells: pd.DataFrame, text: Collection[str]) -> pd.DataFrame:
    table = cells.copy()
    numeric = {}
    names = cells.columns.difference(list(text))
    with_points = any(cells[n].drop_duplicates().str.fullmatch(_POINT_NUMBER).any() for n in names)
    for name in names:
        given = cells[name].dropna()
        distinct = given.drop_duplicates().str.replace("\N{MINUS SIGN}", "-")
        # Beside decimal points, a column like 1,2 is a list. It stays text.
        comma = distinct.str.fullmatch(_COMMA_NUMBER) & (not with_points)
        numbers = pd.to_numeric(distinct.mask(comma, distinct.str.replace(",", ".")), "coerce")
        if numbers.isna().any():
            continue
        numeric[name] = distinct
        # Python's float is exact, so that what we wrote reads back unchanged.
        if numbers.dtype.kind == "f":
            numbers = distinct.str.replace(",", ".").map(float)
        spelled = dict(zip(given.drop_duplicates(), numbers, strict=True))
        table[name] = pd.to_numeric(cells[name].map(spelled))
    if numeric:
        _refuse_ambiguous_commas(pd.concat(numeric))
    return table


def _refuse_ambiguous_commas(values: pd.Series) -> None:
    """`values` are indexed by (column, line). 1,234 needs another value to show what it means."""
    commas = values[values.str.contains(",")]
    if len(commas) and commas.str.fullmatch(_THOUSANDS).all():
        (name, line), value = next(iter(commas.items()))
        raise refuse(
            f"Line {line}, column {name}: the comma in {value} may mark decimals or thousands.",
            "Save the numbers with a decimal point and no thousands separator.",
        )
