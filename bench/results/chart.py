"""CPU per check as a bar chart, in SVG."""

from html import escape

from bench.scenarios.comparison import ROWS, YARDSTICK

_WIDTH, _LABELS, _LONGEST_BAR, _ROW, _TOP = 780, 300, 350, 30, 48
_OURS, _THEIRS = "#1f6fb2", "#8a939c"


def chart(rows):
    costs = sorted((figures["cpu"], row) for row, figures in rows.items() if row != "envoy")
    scale, height = _LONGEST_BAR / costs[-1][0], _TOP + _ROW * len(costs) + 10
    title = "CPU per allowed check, Redis's share included (less is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img" font-family="sans-serif" font-size="13" fill="#1b1f23">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="16" y="28" font-size="15" font-weight="bold">{title}</text>',
    ]
    for number, (cpu, row) in enumerate(costs):
        top, length = _TOP + number * _ROW, cpu * scale
        colour = _THEIRS if row.startswith("proxy") else _OURS
        value = f"{cpu:.0f} µs ({cpu / rows[YARDSTICK]['cpu']:.2f}×)"
        parts += [
            f'<text x="{_LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(ROWS[row])}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length:.0f}" height="20" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8:.0f}" y="{top + 15}">{value}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
