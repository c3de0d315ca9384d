"""Recognize and parse columns of dates."""

import warnings

import pandas as pd

from .cell_errors import reject_first

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"[12]\d{3}"
_DATE_FORMS = (
    rf"{_YEAR}(?:[-/.]\d\d?[-/.]\d\d?|[-/](?:0?[1-9]|1[0-2])|[- ]?q[1-4]|-?w\d\d|[01]\d[0-3]\d)",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?/{_YEAR}",
    rf"(?:{_DAY}[-/. ]*{_MONTH}|{_MONTH}[-/ ]*{_DAY})[-/, ]+(?:{_YEAR}|\d\d)",
    rf"{_DAY}{_MONTH}{_YEAR}|{_MONTH}[-/, ]+{_YEAR}|{_YEAR}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = rf"{_WEEKDAY}(?:{'|'.join(_DATE_FORMS)})(?:(?:t|,? )\d\d?(?::\d\d|\d{{3}}).*)?"
_YEAR_LAST = r"^(?:[A-Za-z]+,? )?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b,?(.*)"
_ADVICE = "Write the dates as YYYY-MM-DD"


def is_date_column(column: pd.Series) -> bool:
    """Return whether `column` is text, most of it in the form of a date."""
    if column.dtype.kind in "biuf":
        return False
    sample = column.iloc[:: len(column) // 1000 + 1].dropna()
    return bool(len(sample)) and sample.str.fullmatch(_DATE, case=False).mean() > 0.5


def parse_dates(
    column: pd.Series, is_day_first: bool | None = None
) -> tuple[pd.Series, bool | None]:
    """Return the text `column` as days since 1970, and whether a day comes before its month.

    Args:
        column: The dates, indexed by file and line. Empty cells give NaN.
        is_day_first: The order in a date such as 01/02/2024. None: the cells must determine it.
    """
    cells = column.dropna().drop_duplicates().astype("string")
    reject_first(cells, ~cells.str.fullmatch(_DATE, case=False), f"is not a date. {_ADVICE}")
    texts = cells.copy()
    if (is_year_last := cells.str.match(_YEAR_LAST).to_numpy(bool)).any():
        texts[is_year_last], is_day_first = _move_year_first(cells[is_year_last], is_day_first)
    texts = texts.str.upper().str.replace(r"^(\d{4})[- ]Q", r"\1Q", regex=True)
    texts = texts.str.replace(r"^(\d{4})-?(W\d\d)$", r"\1-\2-1", regex=True)
    days = pd.Series(float("nan"), texts.index)
    for date_format in "ISO8601", "%G-W%V-%u", "mixed":
        remaining = texts[is_unparsed := days.isna()]
        if date_format == "mixed":  # it would read 2024-13-01 as 13 January
            remaining = remaining.mask(remaining.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)\b"))
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(remaining, format=date_format, errors="coerce", utc=True)
        days[is_unparsed] = (times - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)
    reject_first(cells, days.isna(), f"is not a valid date. {_ADVICE}")
    return column.map(days.set_axis(cells)).astype(float), is_day_first


def _move_year_first(cells: pd.Series, is_day_first: bool | None) -> tuple[pd.Series, bool | None]:
    """Rewrite `cells` such as 31/01/2024 as 2024-01-31, and return whether the day was first."""
    parts = cells.str.extract(_YEAR_LAST)
    first, separator, second, year, rest = (parts[index] for index in parts)
    has_short_year = year.str.len() == 2
    reject_first(cells, has_short_year & (separator == "-"), f"may begin with its year. {_ADVICE}")
    first_number, second_number = first.astype(int), second.astype(int)
    if is_day_first is None:
        if (second_number > 12).any():
            is_day_first = False
        elif (first_number > 12).any() or (separator == ".").all():
            is_day_first = True
        else:
            cause = f"is ambiguous: the day or the month may come first. {_ADVICE}"
            reject_first(cells, first_number != second_number, cause)
    day, month = (first, second) if is_day_first else (second, first)
    cause = f"has its day and month in another order than other dates. {_ADVICE}"
    reject_first(cells, month.astype(int) > 12, cause)
    year = year.mask(has_short_year, ("20" + year).where(year.astype(int) < 69, "19" + year))
    return year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + rest, is_day_first
