"""The headline ratios as an SVG: a panel for each kind of work, with a bar for each size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from statistics import geometric_mean, median

# By label, then by size's name: each round's ratio.
Ratios = Mapping[str, Mapping[str, Sequence[float]]]

COLUMNS, WIDTH, HEIGHT, TOP = 5, 220, 196, 36
MOST_LABELS = 6  # that fit under a panel
LEAST, MOST = 0.5, 8.0
STYLE = (
    "text{font:11px sans-serif;fill:#222;text-anchor:middle}.title{font-weight:bold}"
    ".win{fill:#7db4e6}.loss{fill:#ee9a62}line{stroke:#444}.grid{stroke:#ddd}"
)


def height_of(ratio: float) -> float:
    share = math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)
    return round(150 - 120 * share, 1)


def text(x: float, y: float, words: str, kind: str = "") -> str:
    return f'<text x="{x}" y="{y}" class="{kind}">{escape(words)}</text>'


def bar(x: float, width: float, rounds: Sequence[float]) -> Iterator[str]:
    ratio = median(rounds)
    top, bottom = sorted((height_of(ratio), height_of(1)))
    kind = "win" if ratio >= 1 else "loss"
    place = f'x="{x - width / 2:.1f}" y="{top}" width="{width:.1f}" height="{bottom - top:.1f}"'
    yield f'<rect {place} class="{kind}"/>'
    yield f'<line x1="{x}" x2="{x}" y1="{height_of(min(rounds))}" y2="{height_of(max(rounds))}"/>'


def panel(label: str, sizes: Mapping[str, Sequence[float]]) -> Iterator[str]:
    medians = [median(rounds) for rounds in sizes.values()]
    yield text(WIDTH / 2, 10, label, "title")
    yield text(WIDTH / 2, 23, f"mean {geometric_mean(medians):.2f}, worst {min(medians):.2f}")
    for ratio in (1, 2, 4, 8):
        y = height_of(ratio)
        yield f'<line x1="26" x2="{WIDTH - 10}" y1="{y}" y2="{y}" class="grid"/>'
        yield text(18, y + 4, str(ratio))
    pitch = (WIDTH - 36) / len(sizes)
    for index, (size, rounds) in enumerate(sizes.items()):
        x = round(26 + pitch * (index + 0.5), 1)
        yield from bar(x, min(0.8 * pitch, 24), rounds)
        if index % math.ceil(len(sizes) / MOST_LABELS) == 0:
            yield text(x, 163, size.replace(" ", "").replace("iB", ""))
            yield text(x, 177, f"{medians[index]:.1f}", "title")


def chart(ratios: Ratios) -> str:
    width, height = COLUMNS * WIDTH, TOP + math.ceil(len(ratios) / COLUMNS) * HEIGHT
    caption = "The best peer's time over allmesh's, by bytes. Medians, with the extreme rounds."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
        text(width / 2, 20, caption),
    ]
    for index, (label, sizes) in enumerate(ratios.items()):
        x, y = index % COLUMNS * WIDTH, TOP + index // COLUMNS * HEIGHT
        parts.append(f'<g transform="translate({x} {y})">{"".join(panel(label, sizes))}</g>')
    return "\n".join([*parts, "</svg>\n"])
