"""Which lines of a text file are data."""

from sprat.data.tables.engine import literal
from sprat.data.tables.layout import SPREADSHEET_ERROR, Layout

DATA, EMPTY, COMMENT, HEADER, TOTAL, SHORT, LONG = range(7)
TOTALS = ", ".join(
    literal(form)
    for word in ("total", "totals", "sum", "grand total")
    for form in (word.upper(), word.title())
)


def state_sql(layout: Layout) -> str:
    """SQL for what each row is. Plain rows are known by the first and cheapest test."""
    named, width = len(layout.names), layout.width + 2

    def is_void(first: int) -> str:
        return f"trim(concat({', '.join(f'c{k}' for k in range(first, width))}), ' ,;\t') = ''"

    header = [f"trim(c{k}, ' \ufeff') = {literal(name)}" for k, name in enumerate(layout.header[:4])]
    first_name = literal(layout.header[0] if layout.header else "")
    return f"""CASE
        WHEN c{named - 1} > '*' AND coalesce(c{named}, '') = '' AND c{named + 1} IS NULL
            AND ((c0 > '*' AND c0 < ':' AND c0 <> {first_name} AND c0[:2] <> '//')
                OR (c0 > '@' AND c0 < '{{' AND c0 NOT IN ({TOTALS}, {first_name}, '```', '```csv')))
            THEN {DATA}
        WHEN {is_void(0)} THEN {EMPTY}
        WHEN {" AND ".join(header) or "false"} THEN {HEADER}
        WHEN regexp_matches(c0, '^ *(# |// |```)')
            OR regexp_matches(c0, '^ *(#|//)') AND {is_void(1)}
                AND NOT regexp_full_match(c0, '{SPREADSHEET_ERROR}') THEN {COMMENT}
        WHEN c{named - 1} IS NULL THEN {SHORT}
        WHEN NOT {is_void(named)} THEN {LONG}
        WHEN trim(c0) IN ({TOTALS}) THEN {TOTAL}
        ELSE {DATA} END::TINYINT"""
