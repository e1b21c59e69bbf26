"""CSV parsing that accepts the dialects and number formats of spreadsheets, and rejects ambiguous values."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from eye_detection_ros.errors import InputError
from eye_detection_ros.files import unescape_csv_text
from eye_detection_ros.labels.records import Attributes

MAX_FILE_BYTES = 256 * 2**20
STREAM_ALIASES = {"topic": "source", "camera": "source", "bag": "recording", "video": "recording"}

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_EMPTY_VALUES = frozenset({"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none"})
# Removed from column names, so that `Right eye X (px)` becomes `right_x`.
_IGNORED_WORDS = frozenset({"eye", "eyes", "center", "centre", "pupil", "lid", "corner", "px"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
# The separator could be a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_NUMBER = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<separator>[.,'\s])\d{3}((?P=separator)\d{3})*((?!(?P=separator))[.,]\d+)?"
)
_DECIMAL_COMMA_NUMBER = re.compile(r"[+-]?\d+,\d+")
_DECIMAL_POINT_NUMBER = re.compile(r"[+-]?\d+\.\d+")
_CLOCK_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_NS_PER_UNIT = {"ns": 1, "ms": 10**6, "s": 10**9}
# A larger time is an epoch stamp, which scientific notation can round too coarsely.
_MIN_EPOCH_STAMP_NS = 10**15
_MAX_STAMP_ROUNDING_NS = 10**6

_Choice = TypeVar("_Choice")


def normalize_column_name(title: str) -> str:
    """Return `title` in snake case, without `_IGNORED_WORDS`. A degree sign becomes `deg`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title.replace("\N{DEGREE SIGN}", " deg "))
    return "_".join(word for word in re.findall(r"[a-z0-9]+", spaced.lower()) if word not in _IGNORED_WORDS)


def fold_name(name: str) -> str:
    """Return a key under which names compare equal regardless of letter case and Unicode form."""
    return unicodedata.normalize("NFKC", name).casefold()


def list_time_columns(name: str) -> tuple[str, ...]:
    """Return the column names for the time `name`, one per unit."""
    return tuple(f"{name}_{unit}" for unit in _NS_PER_UNIT)


def read_text(path: Path) -> str:
    """Return the contents of a UTF-8 file of at most `MAX_FILE_BYTES`, or raise `InputError`."""
    file_type = "UTF-8" if path.suffix == ".json" else "'CSV UTF-8'"
    encoding_message = f"{path} is not UTF-8 text; save it as {file_type}"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} exceeds the size limit of {MAX_FILE_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(encoding_message) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise InputError(encoding_message)
    return text


class _Header(NamedTuple):
    line_number: int
    delimiter: str
    titles: list[str]
    columns: list[str]


class Table:
    """The data rows of a CSV file.

    Args:
        path: The file.
        key_columns: The header is the first row that has one of these columns.
        aliases: Maps alternative normalized column names to the canonical ones.
        attribute_columns: The columns that `Row.parse_attributes` returns, if the file has them.

    Raises:
        InputError: If the file is unreadable or has no header.
    """

    def __init__(
        self,
        path: Path,
        *,
        key_columns: Collection[str],
        aliases: Mapping[str, str],
        attribute_columns: Sequence[str] = (),
    ) -> None:
        self.path = path
        self._text = read_text(path)
        self._aliases = aliases
        self._header = self._find_header(key_columns)
        self.columns = self._header.columns
        self.attribute_indices = {
            name: index for name in attribute_columns if (index := self._find_attribute(name)) is not None
        }

    def __iter__(self) -> Iterator["Row"]:
        column_count, delimiter = len(self.columns), self._header.delimiter
        for line_number, cells in self._read_records(delimiter):
            if line_number <= self._header.line_number or not any(cells):
                continue
            is_comment = cells[0].startswith("# ") and not any(cells[1:])
            if is_comment or self._is_repeated_header(cells):
                continue
            row = Row(self, line_number, cells, dict(zip(self.columns, cells, strict=False)))
            if any(cells[column_count:]):
                raise row.build_error(
                    f"{len(cells)} cells for {column_count} columns; quote cells that contain {delimiter!r}"
                )
            yield row

    def find_column(self, candidates: Collection[str]) -> str | None:
        """Return the first of `candidates` that the table has."""
        return next((column for column in candidates if column in self.columns), None)

    def reject_duplicate_columns(self, columns: Collection[str]) -> None:
        """Raise `InputError` if one of `columns` occurs more than once."""
        for column in columns:
            if self.columns.count(column) > 1:
                raise InputError(f"{self.path} has more than one column for {column}")

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the file's numbers and delimiter imply, or None if they imply none.

        Spreadsheets use semicolons as delimiters in locales where a point separates thousands.
        """
        delimiter = self._header.delimiter
        has_decimal_point = delimiter != ";"
        for _, cells in self._read_records(delimiter):
            for cell in cells:
                if _DECIMAL_COMMA_NUMBER.fullmatch(cell):
                    if delimiter == ";" or not _AMBIGUOUS_NUMBER.fullmatch(cell):
                        return ","
                elif not has_decimal_point and _DECIMAL_POINT_NUMBER.fullmatch(cell):
                    has_decimal_point = not _AMBIGUOUS_NUMBER.fullmatch(cell)
        return "." if has_decimal_point else None

    def _read_records(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(self._text), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}") from error

    def _resolve_columns(self, titles: list[str]) -> list[str]:
        return [self._aliases.get(name, name) for name in map(normalize_column_name, titles)]

    def _find_header(self, key_columns: Collection[str]) -> _Header:
        candidates = [
            _Header(line_number, delimiter, cells, columns)
            for delimiter in _DELIMITERS
            for line_number, cells in islice(self._read_records(delimiter), _MAX_TITLE_ROWS)
            if not set(columns := self._resolve_columns(cells)).isdisjoint(key_columns)
        ]
        if not candidates:
            raise InputError(f"{self.path} has no header row with one of {', '.join(key_columns)}")
        # A title row or a data cell can also equal a key column's name. Title rows have a single cell.
        return min(
            candidates,
            key=lambda header: (
                len(set(header.columns) - {""}) < 2,
                header.line_number,
                -len(header.columns),
            ),
        )

    def _find_attribute(self, name: str) -> int | None:
        """Return the index of the column whose title is `name`, exactly or after normalization."""
        titles = [title.casefold() for title in self._header.titles]
        (column,) = self._resolve_columns([name])
        indices = [index for index, title in enumerate(titles) if title == name.casefold()] or [
            index for index, other in enumerate(self.columns) if column and other == column
        ]
        if len(indices) > 1:
            raise InputError(f"{self.path} has more than one column for {name}")
        return indices[0] if indices else None

    def _is_repeated_header(self, cells: list[str]) -> bool:
        # The first comparison avoids normalizing every cell of every data row.
        return (
            self._resolve_columns(cells[:1]) == self.columns[:1]
            and self._resolve_columns(cells) == self.columns
        )


@dataclass(frozen=True, slots=True)
class Row:
    """One data row. The `parse_` methods raise `InputError` with the line number for an invalid cell."""

    table: Table
    line_number: int
    cells: Sequence[str]
    cells_by_column: Mapping[str, str]

    def build_error(self, message: str) -> InputError:
        return InputError(f"{self.table.path}, line {self.line_number}: {message}")

    def get_text(self, column: str) -> str:
        return self.cells_by_column.get(column, "")

    def parse_name(self, column: str) -> str:
        """Return a file or topic name, without the apostrophe that keeps it from being a formula."""
        return unescape_csv_text(self.get_text(column))

    def parse_attributes(self) -> Attributes:
        return tuple(
            (name, self.cells[index] if index < len(self.cells) else "")
            for name, index in self.table.attribute_indices.items()
        )

    def parse_choice(self, column: str, choices: Mapping[str, _Choice]) -> _Choice | None:
        """Return the entry of `choices` for the cell's text in snake case, or None for an empty cell."""
        text = self.get_text(column).lower()
        if text in _EMPTY_VALUES:
            return None
        if (key := "_".join(re.split(r"[\s_-]+", text))) not in choices:
            expected = ", ".join(dict.fromkeys(map(str, choices.values())))
            raise self.build_error(f"{column} must be one of {expected}, got {self.get_text(column)!r}")
        return choices[key]

    def parse_number(self, column: str, *, is_integer: bool = False) -> Decimal | None:
        """Return the cell's exact value, or None for an empty cell."""
        cell = self.get_text(column)
        if cell.lower() in _EMPTY_VALUES:
            return None
        text = cell.replace("\N{MINUS SIGN}", "-")
        if _AMBIGUOUS_NUMBER.fullmatch(text):
            if is_integer or text[-4] != self.table.decimal_mark:
                raise self.build_error(
                    f"{column} {cell!r} is ambiguous; save the file with commas between cells, "
                    "decimal points and no thousands separators"
                )
        elif grouped := _GROUPED_NUMBER.fullmatch(text):
            text = text.replace(grouped["separator"], "")
        text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text):
            raise self.build_error(f"{column} must be a number such as 1234.5, got {cell!r}")
        return Decimal(text)

    def parse_index(self, column: str) -> int:
        value = self.parse_number(column, is_integer=True)
        if value is None or value < 0 or value != int(value):
            raise self.build_error(f"{column} must be a non-negative integer, got {self.get_text(column)!r}")
        return int(value)

    def parse_time_ns(self, column: str) -> int:
        """Return the time in a column from `list_time_columns`. Seconds may be written as `[h:]m:ss.f`."""
        text = self.get_text(column)
        unit_ns = _NS_PER_UNIT[column.rpartition("_")[2]]
        if column.endswith("_s") and (clock_time := _CLOCK_TIME.fullmatch(text)):
            hours, minutes, seconds = (Decimal(part.replace(",", ".")) for part in clock_time.groups("0"))
            return round(((hours * 60 + minutes) * 60 + seconds) * unit_ns)
        value = self.parse_number(column)
        if value is None:
            raise self.build_error(f"{column} is empty")
        resolution_ns = Decimal(unit_ns).scaleb(int(value.as_tuple().exponent))
        is_rounded = "e" in text.lower() and resolution_ns > _MAX_STAMP_ROUNDING_NS
        if is_rounded and value * unit_ns > _MIN_EPOCH_STAMP_NS:
            raise self.build_error(
                f"{column} {text!r} has been rounded, probably by a spreadsheet; "
                "format the column as text and enter the stamps again"
            )
        return round(value * unit_ns)
