"""Draws docs/speed.svg and writes the README's headline: python -m benchmarks.chart

Both come from the first table of ratios in docs/benchmarks.md.
"""

import re
from html import escape
from statistics import geometric_mean

from benchmarks.folders import ROOT

TITLE = "Training speed, as a multiple of the fastest peer"
MODELS = {
    "iris": "Tiny dense net",
    "sensor": "Dense net, 64 features",
    "mnist": "Dense net on MNIST",
    "wide": "Dense net, 1,024 wide",
    "har": "1-D CNN, sensor windows",
    "lenet": "LeNet",
    "cifar": "CNN on CIFAR",
    "photo": "CNN on 96\N{MULTIPLICATION SIGN}96 photos",
}
WIDTH, LEFT, LONGEST, TOP, ROW = 700, 190, 380, 40, 28
INK, BAR = "#767c85", "#2f81f7"  # each has a contrast above 3.5 on white and on near-black


def ratios(page):
    """(ratio, workload, peer) for each row of the table, the greatest first."""
    table = re.search(r"^\| Workload \| Sprat \| Fastest peer \| Ratio .*(\n\|.*)+", page, re.MULTILINE)
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table[0].splitlines()[2:]]
    return sorted(((float(row[3]), row[0], re.split("[ ,:]", row[2])[0]) for row in rows), reverse=True)


def chart(rows):
    unit, bottom = LONGEST / rows[0][0], TOP + ROW * len(rows)
    parts = [f'<text x="{LEFT}" y="20" font-size="15" font-weight="600">{TITLE}</text>']
    for k, (ratio, workload, peer) in enumerate(rows):
        y, length = TOP + ROW * k, round(ratio * unit)
        label = f'<tspan font-weight="600">{ratio:.1f}\N{MULTIPLICATION SIGN}</tspan> {escape(peer)}'
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 15}" text-anchor="end">{MODELS.get(workload, workload)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="20" fill="{BAR}"/>',
            f'<text x="{LEFT + max(length, round(unit)) + 8}" y="{y + 15}">{label}</text>',
        ]
    level = LEFT + round(unit)
    parts += [
        f'<path d="M{level} {TOP - 6}V{bottom}" stroke="{INK}" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{bottom + 15}" font-size="12" text-anchor="middle">the peer</text>',
    ]
    size = f'width="{WIDTH}" height="{bottom + 24}" viewBox="0 0 {WIDTH} {bottom + 24}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style} role="img"><title>{TITLE}</title>'
    return "\n".join([opening, *parts, "</svg>\n"])


def headline(rows):
    """The chart's text also serves those who read the README without pictures."""
    numbers = [ratio for ratio, _, _ in rows]
    bars = "; ".join(f"{MODELS.get(workload, workload)}: {ratio:.1f}" for ratio, workload, _ in rows)
    return (
        f"Training is **{min(numbers):.1f} to {max(numbers):.1f} times as fast** as in the fastest of "
        f"PyTorch, JAX, Keras and scikit-learn,\nwith a geometric mean of {geometric_mean(numbers):.1f}.\n\n"
        f"![{TITLE}. {bars}](docs/speed.svg)"
    )


def files():
    """What each file should hold."""
    rows, readme = ratios((ROOT / "docs/benchmarks.md").read_text("utf-8")), ROOT / "README.md"
    before, after = re.split(r"(?s)Training is \*\*.*?\(docs/speed\.svg\)", readme.read_text("utf-8"))
    return {ROOT / "docs/speed.svg": chart(rows), readme: before + headline(rows) + after}


def main():
    for path, text in files().items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
