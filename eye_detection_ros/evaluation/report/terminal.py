"""The results as plain text."""

from collections.abc import Sequence
from itertools import zip_longest

from eye_detection_ros.evaluation.metric_types import FINE_SECONDS
from eye_detection_ros.evaluation.protocols import CheckStatus
from eye_detection_ros.evaluation.results import CandidateResult, Cell, Evaluation, MetricTable
from eye_detection_ros.replay.writers.tables import escape_control_characters


def format_text(evaluation: Evaluation) -> str:
    blocks = [
        _format_table(table) for table in (evaluation.build_overall_table(), *evaluation.build_group_tables())
    ]
    if evaluation.protocol:
        blocks += [_format_rule_checks(evaluation.protocol, result) for result in evaluation.candidates]
    if evaluation.baseline_path:
        blocks.append(_format_regressions(evaluation))
    return "\n\n".join("\n".join(map(_escape, lines)) for lines in blocks)


def _format_table(table: MetricTable) -> list[str]:
    rows = [[table.title, *table.column_names]]
    for heading, section in table.rows_by_heading.items():
        rows.append([heading])
        for row in section:
            # Sample counts fit only beside a single column.
            support = [cell.metric.support for cell in row.cells if cell.metric and len(row.cells) == 1]
            rows.append([f"  {row.title}", *map(_format_cell, row.cells), *support])
    return _align_columns(rows)


def _format_cell(cell: Cell) -> str:
    metric, change = cell
    if metric is None:
        return "n/a"
    baseline_text = metric.unit.format(change.baseline_value) if change else metric.text
    return metric.text if baseline_text == metric.text else f"(was {baseline_text}) {metric.text}"


def _format_rule_checks(protocol: str, result: CandidateResult) -> list[str]:
    rows = [["  Label", "Time", "Rule", "Deadline", "Delay", "Result", "Recording"]]
    rows += [
        [
            f"  {label.kind}",
            FINE_SECONDS.format(label.start_ns / 1e9),
            rule.name if rule else "none",
            FINE_SECONDS.format(rule.deadline_s) if rule else "",
            FINE_SECONDS.format(delay_s).replace("n/a", "no alarm") if rule else "",
            status.value,
            str(stream),
        ]
        for stream, (label, status, rule, delay_s) in result.rule_checks
    ]
    status = CheckStatus.FAIL if result.has_failed_checks else CheckStatus.PASS
    return [f"Protocol {protocol}, {result.name}: {status}", *_align_columns(rows)]


def _format_regressions(evaluation: Evaluation) -> list[str]:
    return [
        f"Regressions against {evaluation.baseline_path}: {len(evaluation.regressions) or 'none'}",
        *(
            f"  {name}: {metric.key} went from {baseline_value:.6g} to {metric.value:.6g} "
            f"(tolerance {tolerance:g})"
            for name, (metric, baseline_value, tolerance) in evaluation.regressions
        ),
    ]


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Left-align the first column and right-align the others. A row with one cell is a heading."""
    rows = [[*map(_escape, row)] for row in rows]
    columns = zip_longest(*(row for row in rows if len(row) > 1), fillvalue="")
    widths = [max(map(len, column)) for column in columns] or [0]
    return [
        "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for title, *cells in rows
    ]


def _escape(text: str) -> str:
    return escape_control_characters(text).replace("\n", "\\n")
