"""Bars of us against the peers. It has no background, and its greys and blue read on a light or a dark page."""

from collections import defaultdict
from html import escape

from tests.bench.figures import Figure, number

_WIDTH, _LABELS, _LONGEST, _ROW, _BAR = 720, 250, 400, 26, 18
_INK, _OURS, _THEIRS = "#767c85", "#2f7de1", "#9aa0a8"


def draw(figures: list[Figure]) -> str:
    groups = defaultdict(list)
    for figure in figures:
        if figure.bar and figure.samples:
            groups[figure.bar.group].append(figure)
    parts, top = [], 0
    for title, members in groups.items():
        parts.append(f'<text x="8" y="{top + 22}" font-size="15" font-weight="600">{escape(title)}</text>')
        top += 34
        scale = _LONGEST / max(figure.value for figure in members)
        for figure in sorted(members, key=lambda figure: -figure.value):
            parts += _bar(figure, top, figure.value * scale)
            top += _ROW
        top += 12
    parts.append(f'<text x="8" y="{top + 14}" font-size="12">Longer is better. Each group has its own scale.</text>')
    size = f'width="{_WIDTH}" height="{top + 24}" viewBox="0 0 {_WIDTH} {top + 24}"'
    style = f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="14" fill="{_INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([head, "<title>Speed against the peers</title>", *parts, "</svg>\n"])


def _bar(figure: Figure, top: int, length: float) -> list[str]:
    colour, weight = (_OURS, 600) if figure.bar.ours else (_THEIRS, 400)
    return [
        f'<text x="{_LABELS - 10}" y="{top + 14}" text-anchor="end">{escape(figure.bar.label)}</text>',
        f'<rect x="{_LABELS}" y="{top}" width="{length:.1f}" height="{_BAR}" rx="3" fill="{colour}"/>',
        f'<text x="{_LABELS + length + 8:.1f}" y="{top + 14}" font-weight="{weight}">{number(figure.value)}</text>',
    ]
