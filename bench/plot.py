#!/usr/bin/env python3
"""Draws the results of `gemm-bench --csv` as an SVG, or summarises their groups as a Markdown table."""

import argparse
import csv
import html
import math
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

SETTINGS = {
    "between": "after another kernel",
    "chain": "back to back",
    "cold": "with a cold cache",
    "sustained": "at the power limit",
}

# In pixels. Groups are stacked in two columns, each of which holds names, bars and figures.
LINE = 15
TOP = 72
COLUMN_WIDTH = 450
BARS_LEFT = 180
BARS_WIDTH = 210
NAME_LETTERS = 26

# The axis is logarithmic and symmetric, so that a loss is as long as the win that would undo it.
LARGEST_RATIO = 1.5
TICKS = (0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5)

# The picture brings its own background, because a page's theme need not be the browser's.
STYLE = """
text { font-family: system-ui, sans-serif; font-size: 11px }
.title { font-size: 15px; font-weight: 600 }
.group { font-size: 12px; font-weight: 600 }
.tick { font-size: 9px; text-anchor: middle }
.right { text-anchor: end }
.page { fill: #ffffff } text, .mark { fill: #1f2328 } .grid { fill: #d1d9e0 }
.win { fill: #0969da } .loss { fill: #d1480f }
@media (prefers-color-scheme: dark) {
  .page { fill: #0d1117 } text, .mark { fill: #e6edf3 } .grid { fill: #3d444d }
  .win { fill: #58a6ff } .loss { fill: #ff8c42 }
}
"""


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    ok: bool
    ratio: float | None
    ratio_best: float | None
    tflops: float | None
    card: str
    setting: str


def parse_figure(cells: dict[str, str], column: str) -> float | None:
    text = cells.get(column)
    if not text:
        return None
    if not re.fullmatch(r"\d+(\.\d*)?", text) or (float(text) == 0 and column != "tflops"):
        raise ValueError(f"{column} is '{text}', but it must be a positive number such as 1.05")
    return float(text)


def parse_row(cells: dict[str, str]) -> Row:
    if cells["ok"] not in ("0", "1"):
        raise ValueError(f"ok is '{cells['ok']}', but it must be 0 or 1")
    ok = cells["ok"] == "1"
    ratio, ratio_best, tflops = (
        parse_figure(cells, name) if ok else None for name in ("ratio", "ratio_best", "tflops")
    )
    setting = cells.get("setting", "chain")  # a file without the column was measured back to back
    if setting not in SETTINGS:
        raise ValueError(f"setting is '{setting}', but it must be one of {', '.join(SETTINGS)}")
    return Row(cells["group"], cells["name"], ok, ratio, ratio_best, tflops, cells.get("card", ""), setting)


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restval="")
        try:
            if not {"group", "name", "ratio", "ok"} <= set(reader.fieldnames or ()):
                raise ValueError("the columns group,name,ratio,ok of gemm-bench --csv are not all there")
            rows = list(map(parse_row, reader))
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from error
    if not rows:
        raise ValueError(f"{path} has no rows")
    return rows


def settings_of(rows: list[Row]) -> list[str]:
    present = {row.setting for row in rows}
    return [setting for setting in SETTINGS if setting in present]


def in_setting(rows: list[Row], setting: str) -> list[Row]:
    return [row for row in rows if row.setting == setting]


def by_group(rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row)
    return groups


def geometric_mean(values: list[float | None]) -> str:
    present = [value for value in values if value is not None]
    return f"{statistics.geometric_mean(present):.3f}" if present else ""


def table(every_row: list[Row], setting: str) -> str:
    """Each group's geometric mean in every setting, and its other figures in the given one."""
    settings = settings_of(every_row)
    figures = [*settings, f"Minimum in {setting}", "Rows below 1", "Against the best of the top 8"]
    lines = [f"| Group | Rows | {' | '.join(figures)} |", "|---|--:|" + "--:|" * len(figures)]
    for group, members in by_group(every_row).items():
        rows = in_setting(members, setting)
        ratios = [row.ratio for row in rows if row.ratio is not None]
        failed = sum(not row.ok for row in rows)
        refused = len(rows) - len(ratios) - failed
        remarks = [f"{count} {what}" for count, what in ((failed, "failed"), (refused, "refused by cuBLASLt")) if count]
        for other in settings:
            if other != setting and (count := sum(not row.ok for row in in_setting(members, other))):
                remarks.append(f"{count} failed in {other}")
        cells = [
            re.sub(r"([\\|`*_\[\]<>&~$])", r"\\\1", " ".join(group.split())),
            f"{len(rows)} ({', '.join(remarks)})" if remarks else str(len(rows)),
            *(geometric_mean([row.ratio for row in in_setting(members, each)]) for each in settings),
            f"{min(ratios):.3f}" if ratios else "",
            str(sum(ratio < 1 for ratio in ratios)) if ratios else "",
            geometric_mean([row.ratio_best for row in rows]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def text(x: float, y: float, words: str, style: str = "") -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in words)
    return f'<text x="{x:.1f}" y="{y}" class="{style}">{html.escape(printable)}</text>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" class="{style}"/>'


def x_of(ratio: float) -> float:
    return BARS_LEFT + BARS_WIDTH / 2 * (1 + max(-1, min(1, math.log(ratio, LARGEST_RATIO))))


def draw_row(row: Row, y: int) -> list[str]:
    name = row.name if len(row.name) <= NAME_LETTERS else row.name[: NAME_LETTERS - 1] + "…"
    parts = [text(BARS_LEFT - 10, y, name, "right")]
    if not row.ok:
        return [*parts, text(BARS_LEFT, y, "failed", "loss")]
    if row.ratio is None:
        rate = f": {row.tflops:.0f} TOP/s" if row.tflops else ""
        return [*parts, text(BARS_LEFT, y, f"cuBLASLt refuses it{rate}")]
    outcome = "win" if row.ratio >= 1 else "loss"
    left, right = sorted((x_of(1), x_of(row.ratio)))
    parts.append(box(left, y - 9, right - left, 10, outcome))
    if abs(math.log(row.ratio, LARGEST_RATIO)) > 1:  # an arrowhead: the bar goes on
        parts.append(
            f'<path d="M{x_of(row.ratio):.1f} {y - 11}l{8 if row.ratio > 1 else -8} 7L{x_of(row.ratio):.1f} '
            f'{y + 3}z" class="{outcome}"/>'
        )
    if row.ratio_best is not None and abs(math.log(row.ratio_best, LARGEST_RATIO)) <= 1:
        parts.append(f'<circle cx="{x_of(row.ratio_best):.1f}" cy="{y - 4}" r="2" class="mark"/>')
    return [*parts, text(BARS_LEFT + BARS_WIDTH + 44, y, f"{row.ratio:.3f}", f"right {outcome}")]


def height_of(rows: list[Row]) -> int:
    return (len(rows) + 3) * LINE


def draw_group(group: str, rows: list[Row]) -> list[str]:
    mean = geometric_mean([row.ratio for row in rows])
    parts = [text(16, LINE, f"{group}: geometric mean {mean}" if mean else group, "group")]
    for tick in TICKS if mean else ():
        parts.append(text(x_of(tick), 2 * LINE, f"{tick:g}", "tick"))
        parts.append(box(x_of(tick) - 0.5, 2 * LINE + 3, 1, len(rows) * LINE, "mark" if tick == 1 else "grid"))
    for index, row in enumerate(rows):
        parts += draw_row(row, (index + 3) * LINE)
    return parts


def picture(every_row: list[Row]) -> str:
    groups = by_group(every_row)
    title = " on ".join(filter(None, ("gemm::matmul against cuBLASLt", every_row[0].card)))
    parts = [
        text(16, 26, f"{title}, {SETTINGS[every_row[0].setting]}", "title"),
        text(
            16,
            45,
            "Bars: the time of cuBLASLt's first choice over gemm's. Right of 1, in blue, gemm is faster; "
            "left of 1, in orange, it is slower.",
        ),
    ]
    if any(row.ratio_best for row in every_row):
        parts.append(text(16, 60, "Dots: the same against the best of cuBLASLt's top 8 algorithms."))
    half = sum(map(height_of, groups.values())) / 2
    heights = [0, 0]
    for group, rows in groups.items():
        column = int(heights[1] > 0 or heights[0] + height_of(rows) / 2 > half)
        parts.append(f'<g transform="translate({column * COLUMN_WIDTH} {TOP + heights[column]})">')
        parts += [*draw_group(group, rows), "</g>"]
        heights[column] += height_of(rows)
    width, height = 2 * COLUMN_WIDTH, TOP + max(heights)
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    return "\n".join([svg, f"<style>{STYLE}</style>", box(0, 0, width, height, "page"), *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[ROOT / "bench/results/h200.csv"],
        help="one or more files, made with --top 8 (default: bench/results/h200.csv)",
    )
    parser.add_argument(
        "--setting",
        choices=SETTINGS,
        help="the one to draw, or to give the table's minimum for (default: the first of these that the results have)",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--svg",
        type=Path,
        default=ROOT / "docs/performance.svg",
        help="the picture to write (default: docs/performance.svg)",
    )
    output.add_argument("--table", action="store_true", help="print the table, and write no picture")
    arguments = parser.parse_args()
    try:
        rows = [row for path in arguments.results for row in read_rows(path)]
        settings = settings_of(rows)
        setting = arguments.setting or settings[0]
        if setting not in settings:
            raise ValueError(f"no row is in the {setting} setting; the results have {', '.join(settings)}")
        if arguments.table:
            print(table(rows, setting), flush=True)
        elif arguments.svg.resolve() in map(Path.resolve, arguments.results):
            raise ValueError("--svg names the results file")
        else:
            arguments.svg.write_text(picture(in_setting(rows, setting)), encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"plot.py: {error}")


if __name__ == "__main__":
    main()
