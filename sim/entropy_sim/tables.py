"""Tables of numbers, as editors, scripts and spreadsheets save them."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import numpy as np

from entropy_sim.errors import InputError

MAX_BYTES = 8_000_000
MAX_LINES = 250_000
MAX_TITLE_LINES = 100
MAX_LINE_LENGTH = 10_000
MAX_LOG_BYTES = 1_000_000_000
MAX_LOG_LINES = 2_000_000
_BLOCK_LINES = 2048

# For each SI unit, the units that a header may give instead, and their size.
UNITS = {
    "m": {"m": 1.0, "cm": 0.01, "mm": 0.001},
    "s": {"s": 1.0, "sec": 1.0, "ms": 0.001, "us": 1e-6, "µs": 1e-6, "ns": 1e-9},
    "m/s": {"m/s": 1.0, "mps": 1.0, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6},
    "rad": {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180},
}

_SEPARATORS = ";\t ,"  # the comma comes last, as beside any other it is a decimal comma
_PADDING = _SEPARATORS + '"'
# A spreadsheet's #DIV/0!, #N/A or #### is a bad cell. Taken for a comment, it would drop its row silently.
_HASH = r"#(?!(?:[\w/]+[!?]|N/?[AV]|#+(?=[,;\t]))(?:[,;\t\"]| +[-+.\d]))"
_COMMENT = re.compile(rf"{_HASH}|%|//|```")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_NOT_A_NUMBER = re.compile(rf"^(?!{_NUMBER.pattern}$)", re.MULTILINE)
_MISSING = re.compile(r"[-+]?(?:nan|inf|infinity)|#?n/?a|null|none|", re.IGNORECASE)
_LOGGED = re.compile(rf"{_NUMBER.pattern}|[-+]?(?i:nan|inf)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_UNIT_NAMES = "|".join(unit for sizes in UNITS.values() for unit in sizes)
_UNIT = re.compile(rf"[\[(]([^\[(]*)[\])]$|[_ /]({_UNIT_NAMES})$")
_UNIT_CELL = re.compile(rf"[\[(].*[\])]|{_UNIT_NAMES}|-|")
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "})

Line = tuple[int, str]


@dataclass(frozen=True)
class Table:
    """Rows of equal width. `names` are in lower case, without their `units`; both are empty without a header."""

    path: Path
    names: tuple[str, ...]
    units: tuple[str, ...]
    header_line: int
    rows: np.ndarray  # of numbers if every cell is a finite one, and else of the cells' text
    lines: list[int]

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def error(self, cause: str, row: int | None = None) -> InputError:
        """An error that names the line of this row or, without one, of the header."""
        return _error(self.path, self.header_line if row is None else self.lines[row], cause)

    def require(self, valid: np.ndarray, cause: str) -> None:
        """Refuse the first row that is not `valid`."""
        if not valid.all():
            raise self.error(cause, int(valid.argmin()))

    def unit(self, name: str) -> str:
        """The unit that the header gives this column, if any."""
        return self.units[self.names.index(name)] if self.units else ""

    def take(self, rows: np.ndarray) -> "Table":
        """The table of the rows at these indices."""
        return replace(self, rows=self.rows[rows], lines=[self.lines[row] for row in rows])

    def column(self, key: str | int, unit: str | None = None) -> np.ndarray:
        """The finite numbers under this name or at this index, converted to `unit`, a key of UNITS."""
        if isinstance(key, str) and self.names.count(key) != 1:
            raise self.error(f"needs one column named {key}, and has {self.names.count(key)}")
        index = self.names.index(key) if isinstance(key, str) else key
        values = self._parsed(index) if self.rows.dtype == object else self.rows[:, index].copy()
        given = self.units[index] if self.units else ""
        if not (unit and given):
            return values
        if given not in UNITS[unit]:
            raise self.error(f"column {index + 1} is in {given!r}, and must be in one of {', '.join(UNITS[unit])}")
        return values * UNITS[unit][given]

    def _parsed(self, index: int) -> np.ndarray:
        cells = self.rows[:, index].tolist()
        if not _NOT_A_NUMBER.search(lines := "\n".join(cells)):
            values = np.fromiter(map(float, lines.replace(",", ".").split()), float)
        else:  # only to find the bad cell
            values = np.array([0 if _NUMBER.fullmatch(cell) else math.nan for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            found = f"holds {cells[row][:40]!r}" if cells[row] else "is empty"
            raise self.error(f"column {index + 1} {found}, and needs a finite number", row)
        return values


def read_table(path: str | Path) -> Table:
    """Read a table of two or more columns. Columns that are never asked for may hold text.

    FILE#x,y,speed names the columns, in place of any header.
    """
    file, mark, suffix = str(path).rpartition("#")
    named = mark and "," in suffix and not os.path.exists(path)  # noqa: PTH110  (Path.exists can raise)
    path = Path(file if named else path)
    lines = _read_lines(path)
    start, separator = _find_first_row(path, lines)
    numbers = _plain_numbers(lines[start:], separator)
    unsplit = lines[start:] if numbers is None else [lines[start], lines[-1]]  # plain rows are all alike
    body = [(number, _split(text, separator)) for number, text in unsplit if not _is_comment(text)]
    first_line, first_row = body[0]
    header_line, header = _find_header(path, lines[:start], separator, _filled_width(first_row)) or (first_line, [])
    _require_names(path, header_line, header)
    width = len(header) or _filled_width(first_row)
    for number, cells in body:
        if len(cells) < width or any(cells[width:]):
            cut = "; the file seems to be cut short" if number == body[-1][0] and len(cells) < width else ""
            raise _error(path, number, f"has {_filled_width(cells)} values, and line {header_line} has {width}{cut}")
    labels = [_name_and_unit(cell) for cell in header]
    if named:
        given = [_name_and_unit(cell.strip()) for cell in suffix.split(",")]
        if len(given) != width:
            raise _error(path, header_line, f"has {width} columns, and #{suffix} names {len(given)}")
        labels = [(name, unit or own) for (name, unit), (_, own) in zip_longest(given, labels, fillvalue=("", ""))]
    _require_clear_commas(path, body)
    return Table(
        path,
        names=tuple(name for name, _ in labels),
        units=tuple(unit for _, unit in labels),
        header_line=header_line,
        rows=np.array([cells[:width] for _, cells in body], object) if numbers is None else numbers,
        lines=[number for number, _ in (body if numbers is None else lines[start:])],
    )


def _plain_numbers(lines: list[Line], separator: str) -> np.ndarray | None:
    """The rows, if they hold only finite numbers with decimal points. NumPy reads those ten times as fast."""
    with suppress(ValueError):
        delimiter = None if separator == " " else separator
        numbers = np.loadtxt([text for _, text in lines], delimiter=delimiter, comments=None, ndmin=2)
        if numbers.shape == (len(lines), len(_split(lines[0][1], separator))) and np.isfinite(numbers).all():
            return numbers
    return None


class LogTable:
    """A long table, of which only some columns are kept. A cell may be missing, and the last line may be cut short."""

    def __init__(self, path: Path) -> None:
        self.path, self.loss = path, ""
        with _open_log(path) as file:
            lines = _filled(path, islice(_numbered(file), _BLOCK_LINES))
        try:
            start, self._separator = _find_first_row(path, lines, _LOGGED)
        except InputError:
            start, self._separator = _find_first_row(path, lines, _LOGGED, least=1)
        self._first_line, first_row = lines[start][0], _split(lines[start][1], self._separator)
        found = _find_header(path, lines[:start], self._separator, _filled_width(first_row))
        if not found and start and len(first_row) == 1:
            found = lines[start - 1][0], [lines[start - 1][1].strip(_PADDING)]
        self._header_line, self.header = found or (self._first_line, [])
        _require_names(path, self._header_line, self.header)
        self.labels = [_name_and_unit(cell) for cell in self.header]
        self.width = len(self.header) or _filled_width(first_row)
        head = [(number, _split(text, self._separator)) for number, text in lines[start : start + MAX_TITLE_LINES]]
        _require_clear_commas(path, head)

    def matches(self, label: str) -> list[int]:
        """The columns of this name. Its case does not count, nor its unit unless that tells them apart."""
        name, unit = _name_and_unit(label)
        named = [index for index, (own, _) in enumerate(self.labels) if own == name]
        return [index for index in named if self.labels[index][1] == unit] or named

    def read(self, columns: Sequence[int]) -> np.ndarray:
        """The numbers [row, column] at these indices, with NaN for what is missing."""
        blocks, self.loss = [], ""
        with _open_log(self.path) as file:
            lines = islice(_numbered(file), self._first_line - 1, None)
            block = list(islice(lines, _BLOCK_LINES))
            while block:
                if block[-1][0] > MAX_LOG_LINES:
                    raise InputError(f"{self.path}: has over {MAX_LOG_LINES:,} lines, the most a log may have")
                following = list(islice(lines, _BLOCK_LINES))
                blocks.append(self._parse(_filled(self.path, block, may_be_empty=True), columns, not following))
                block = following
        return np.concatenate(blocks)

    def _parse(self, lines: list[Line], columns: Sequence[int], last: bool) -> np.ndarray:
        separator, texts = self._separator, [text for _, text in lines]
        if separator != " " and {text.count(separator) for text in texts} == {self.width - 1}:
            with suppress(ValueError):  # most logs are plain, and NumPy reads those ten times as fast
                if not any(map(_is_comment, texts)):
                    return np.loadtxt(texts, delimiter=separator, usecols=columns, comments=None, ndmin=2)
        rows = []
        for number, text in lines:
            if _is_comment(text) or (cells := _split(text, separator))[: self.width] == self.header:
                continue
            if last and number == lines[-1][0] and len(cells) < self.width:
                self.loss = f"the last line of {self.path.name} is cut short"
            elif len(cells) < self.width or any(cells[self.width :]):
                cause = f"has {_filled_width(cells)} values, and line {self._header_line} has {self.width}"
                raise _error(self.path, number, cause)
            else:
                rows.append([self._number(cells[column], number, column) for column in columns])
        return np.reshape(rows, (-1, len(columns)))

    def _number(self, cell: str, line: int, column: int) -> float:
        if _NUMBER.fullmatch(cell):
            return float(cell.replace(",", "."))
        if _MISSING.fullmatch(cell):
            return math.nan
        raise _error(self.path, line, f"column {column + 1} holds {cell[:40]!r}, and needs a number")


def _open_log(path: Path) -> TextIO:
    try:
        if path.stat().st_size > MAX_LOG_BYTES:
            raise InputError(f"{path}: is larger than {MAX_LOG_BYTES / 1e9:g} GB, the most a log may be")
        return path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def _numbered(file: TextIO) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 2), ""), 1):
        if "\0" in text:
            raise InputError(f"{file.name}: is not UTF-8 text; save it as CSV in UTF-8")
        yield number, (text if text.isascii() else text.translate(_TYPOGRAPHY)).rstrip("\n")


def _require_names(path: Path, line: int, header: Sequence[str]) -> None:
    if any(map(_NUMBER.fullmatch, header)):
        raise _error(path, line, "mixes numbers with text or gaps, so it is neither a header nor a row")


def _error(path: Path, line: int, cause: str) -> InputError:
    return InputError(f"{path}, line {line}: {cause}")


def _read_lines(path: Path) -> list[Line]:
    """The lines that hold anything, with their numbers."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than {MAX_BYTES / 1e6:g} MB, the most a table may be")
    if b"\0" in content:
        raise InputError(f"{path}: is not UTF-8 text; save it as CSV in UTF-8")
    # Numbers are ASCII, so a title in another encoding does no harm.
    texts = content.decode("utf-8-sig", errors="replace").translate(_TYPOGRAPHY).splitlines()
    if len(texts) > MAX_LINES:
        raise InputError(f"{path}: has {len(texts)} lines, and a table may have {MAX_LINES} at most")
    return _filled(path, enumerate(texts, 1))


def _filled(path: Path, numbered: Iterable[Line], may_be_empty: bool = False) -> list[Line]:
    lines = [(number, line) for number, line in numbered if line.strip(_PADDING)]
    if not lines and not may_be_empty:
        raise InputError(f"{path}: is empty")
    for number, line in lines:
        if len(line) > MAX_LINE_LENGTH:
            raise _error(path, number, f"is longer than {MAX_LINE_LENGTH} characters")
    return lines


def _is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text.lstrip(_PADDING)))


def _split(text: str, separator: str) -> list[str]:
    text = text.partition(" #")[0]
    if separator == " ":
        text = text.replace("\t", " ").strip()
    elif text and '"' not in text:  # a reader for each line would take most of a long file's time
        return list(map(str.strip, text.split(separator)))
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]


def _filled_width(cells: Sequence[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell), default=0)


def _find_first_row(
    path: Path, lines: list[Line], number: re.Pattern[str] = _NUMBER, least: int = 2
) -> tuple[int, str]:
    """The index of the first line that is mostly numbers, and the separator that makes it so."""
    candidates = (index for index, (_, text) in enumerate(lines) if not _is_comment(text))
    for index in islice(candidates, MAX_TITLE_LINES + 1):
        splits = {separator: _split(lines[index][1], separator) for separator in _SEPARATORS}
        numbers = {separator: sum(bool(number.fullmatch(c)) for c in cells) for separator, cells in splits.items()}
        best = max(_SEPARATORS, key=numbers.__getitem__)
        if numbers[best] > max(least - 1, sum(map(bool, splits[best])) / 2):
            return index, best
    raise InputError(f"{path}: has no rows of numbers separated by commas, semicolons, tabs or spaces")


def _find_header(path: Path, above: list[Line], separator: str, width: int) -> tuple[int, list[str]] | None:
    """The nearest line above the rows that has several cells or, failing that, a comment that names each column."""
    commented = None
    units: list[str] = []  # from a row of their own, below the names
    for number, text in reversed(above[-MAX_TITLE_LINES:]):
        comment = _is_comment(text)
        text = text.lstrip("#%/ ") if comment else text
        # Scripts often write the header with another separator than the rows.
        splits = [_split(text, other) for other in separator + _SEPARATORS.replace(" ", "")]
        cells = next((cells for cells in splits if _filled_width(cells) == width), splits[0])
        cells = cells[: _filled_width(cells)]
        has_numbers = any(map(_NUMBER.fullmatch, cells))
        if not comment and not units and any(cells) and all(map(_UNIT_CELL.fullmatch, cells)):
            units = [cell.strip("[]()-") for cell in cells]
            continue
        labels = [f"{cell}[{unit}]" if unit else cell for cell, unit in zip_longest(cells, units, fillvalue="")]
        if not comment and (len(cells) > 1 or has_numbers):
            return number, labels
        if comment and len(cells) == width and not has_numbers:
            commented = commented or (number, labels)
    if units and not commented:
        raise _error(path, above[-1][0], "gives units, and needs the names of the columns on the line above")
    return commented


def _name_and_unit(label: str) -> tuple[str, str]:
    label = label.lower().lstrip("# ")  # a spreadsheet keeps the mark of a commented header in its cell
    name, given = label, ""
    if unit := _UNIT.search(label):
        name, given = label[: unit.start()].strip(" _/"), (unit[1] or unit[2] or "").strip()
        if (inner := _UNIT.search(name)) and given in inner.groups():  # a row of units may repeat the header's
            name = name[: inner.start()].strip(" _/")
    return re.sub(r"[- ]+", "_", name), given


def _require_clear_commas(path: Path, rows: list[tuple[int, list[str]]]) -> None:
    """Refuse a table whose commas could as well group thousands as mark decimals."""
    commas = [(line, cell) for line, cells in rows for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    ambiguous = [(line, cell) for line, cell in commas if _THOUSANDS.fullmatch(cell)]
    if ambiguous and len(ambiguous) == len(commas):
        line, cell = ambiguous[0]
        decimal, whole = cell.replace(",", "."), cell.replace(",", "")
        raise _error(path, line, f"{cell} could mean {decimal} or {whole}; write it as one of these")
