"""A saved run as a table and a chart."""

import re
from pathlib import Path

from bench.judge import fastest_peer
from bench.timing import OURS

DOCS = Path(__file__).parent.parent / "docs"
HEADLINE = {
    "KNN, CIFAR 10,000 x 1,000, uint8": "KNN, CIFAR",
    "KNN, Fashion-MNIST 60,000 x 10,000": "KNN, Fashion-MNIST",
    "SVC, CIFAR, uint8": "SVC, CIFAR",
    "SVC, letter standardised": "SVC, letter",
    "LinearSVC, 20 Newsgroups TF-IDF": "LinearSVC, 20 Newsgroups",
    "AdaBoost, CIFAR, uint8": "AdaBoost, CIFAR",
    "Tree, letter": "decision tree, letter",
    "GaussianNB, CIFAR": "GaussianNB, CIFAR",
    "MultinomialNB, 20 Newsgroups TF-IDF": "MultinomialNB, 20 Newsgroups",
    "Logistic, CIFAR standardised, C = 0.001": "logistic, CIFAR",
    "MLP, 10 epochs, Fashion-MNIST 10,000": "MLP, Fashion-MNIST",
    "KMeans, 256 centres, 20 steps, 768 ReLU features": "KMeans, 256 centres",
    "GaussianMixture, 26 full, 20 steps, letter": "GaussianMixture, letter",
}
HEADER = (
    "| race | fastclf | fastest peer | its time | ratio | target | accuracy, ours / peer's "
    "| MB, ours / peer's |\n|---|--:|---|--:|--:|--:|--:|--:|"
)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def ratio(record):
    peer, ours = fastest_peer(record), record["entrants"][OURS].get("seconds")
    return peer[1] / ours if peer and ours else None


def _times(value):
    return f"{value:.2f}x" if value < 10 else f"{value:.0f}x"


def row(name, record):
    ours, peer = record["entrants"][OURS], fastest_peer(record)
    if "seconds" not in ours:
        return f"| {name} | failed |" + " |" * 6
    both, cells = [ours], [""] * 4
    if peer:
        both.append(record["entrants"][peer[0]])
        target = f"{record['target']:.3g}x" + " (missed)" * (ratio(record) < record["target"])
        cells = [peer[0], duration(peer[1]), f"**{_times(ratio(record))}**", target]
    for field, form in (("accuracy", ".2%"), ("megabytes", ".0f")):
        cells.append(" / ".join(format(r[field], form) for r in both if r.get(field) is not None))
    return "| " + " | ".join([name, duration(ours["seconds"]), *cells]) + " |"


def table(run):
    lines = [run["machine"], "", HEADER, *(row(*item) for item in run["races"].items())]
    if starts := run.get("starts"):
        lines += ["", "| first fit and predict | compiling | from the cache |", "|---|--:|--:|"]
        lines += [f"| {name} | {duration(a)} | {duration(b)} |" for name, (a, b) in starts.items()]
    return "\n".join(lines)


def draw(run, path, only=None):
    """`only` maps the races to show to their titles."""
    from matplotlib.figure import Figure

    races = {name: record for name, record in run["races"].items() if ratio(record)}
    races = {title: races[name] for name, title in only.items() if name in races} if only else races
    ratios, targets = [*map(ratio, races.values())], [r["target"] for r in races.values()]
    figure = Figure((10, 1.3 + 0.24 * len(races)), layout="constrained")
    ax = figure.subplots()
    colours = ["#2a7ab9" if r >= t else "#e0913d" for r, t in zip(ratios, targets, strict=True)]
    ax.barh(list(races), [value - 1 for value in ratios], left=1, color=colours, height=0.7)
    ax.plot(targets, list(races), "k|", markersize=11, label="target (orange bars miss it)")
    for name, value, target in zip(races, ratios, targets, strict=True):
        label = f" {_times(value)} {fastest_peer(races[name])[0]}"
        ax.text(max(value, target) * 1.03, name, label, va="center", fontsize=8)
    ax.set(xscale="log", xlabel="the fastest peer's time over fastclf's")
    ax.set(xlim=(min(1, *ratios), 6 * max(ratios + targets)), ylim=(len(races) - 0.4, -0.6))
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.tick_params(labelsize=8)
    figure.legend(loc="outside upper right", fontsize=8, frameon=False)
    figure.savefig(path, dpi=110)


def replace_section(name, text):
    page = DOCS / "performance.md"
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda _: f"{text}\n", page.read_text("utf-8")), "utf-8")


def write_docs(run):
    replace_section("results", table(run))
    if any(map(ratio, run["races"].values())):
        draw(run, DOCS / "performance.png")
        draw(run, DOCS / "headline.png", HEADLINE)
