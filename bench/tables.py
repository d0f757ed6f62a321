"""From the times of every round to a Markdown table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean, median

from chart import Ratios
from scenarios import HEADLINES, SCENARIOS, Contender, Link, Scenario, Target

# Microseconds by contender's name, then by size in bytes.
Round = Mapping[str, Mapping[int, float]]


def size_name(size: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << power) == 0:
            return f"{size >> power} {unit}"
    return f"{size:,} B"


def three_digits(value: float) -> str:
    decimals = 2 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def spread(values: Sequence[float]) -> str:
    return f"**{median(values):.2f}** ({min(values):.2f}-{max(values):.2f})"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def times(rounds: Sequence[Round], contender: Contender) -> list[list[float]]:
    """By size, then by round."""
    return [
        list(column)
        for column in zip(*(each[contender.name].values() for each in rounds), strict=True)
    ]


def ratios(scenario: Scenario, rounds: Sequence[Round], subject: Contender) -> list[list[float]]:
    """By size, then by round. Only times of one round are compared: the machine drifts."""
    references = [times(rounds, reference) for reference in scenario.references]
    return [
        [min(each[size][turn] for each in references) / own for turn, own in enumerate(column)]
        for size, column in enumerate(times(rounds, subject))
    ]


def ratio_row(label: str, columns: Sequence[Sequence[float]]) -> str:
    mean = geometric_mean(median(each) for each in columns)
    return row([label, *map(spread, columns), f"**{mean:.2f}**"])


def head(title: str, corner: str, sizes: Sequence[str]) -> list[str]:
    rule = row(["---", *["---:"] * (len(sizes) + 1)])
    return [f"### {title}", "", row([corner, *sizes, "geometric mean"]), rule]


def size_names(rounds: Sequence[Round]) -> list[str]:
    return [size_name(size) for size in next(iter(rounds[0].values()))]


def reference_name(scenario: Scenario) -> str:
    return "best peer" if len(scenario.references) > 1 else scenario.references[0].name


def link_shares(scenario: Scenario, link: Link, rounds: Sequence[Round], name: str) -> list[str]:
    """By size: the time that the link needs for what must cross it, over the call's."""
    least = {size: 8 * size * scenario.crossing / link.megabits for size in rounds[0][name]}
    return [f"{least[size] / median(each[name][size] for each in rounds):.0%}" for size in least]


def median_ratios(scenario: Scenario, rounds: Sequence[Round]) -> dict[int, float]:
    """By size, for a scenario of one subject."""
    (subject,) = scenario.subjects
    medians = map(median, ratios(scenario, rounds, subject))
    return dict(zip(rounds[0][subject.name], medians, strict=True))


def against(ratio: float, least: float | None) -> str:
    if least is None:
        return f"**{ratio:.2f}**"
    return f"**{ratio:.2f}** (target {least:.3g}: {'met' if ratio >= least else 'missed'})"


def worst_and_mean(target: Target, medians: Mapping[int, float]) -> tuple[str, str]:
    """The worst size is the one that is furthest behind its own target."""
    worst = min(medians, key=lambda size: medians[size] / target.at(size))
    return (
        f"{size_name(worst)}, {against(medians[worst], target.at(worst))}",
        against(geometric_mean(medians.values()), target.mean),
    )


def targets_table(raw: Mapping[str, Sequence[Round]]) -> str:
    lines = ["### Targets", "", row(["scenario", "worst size", "geometric mean", "sizes missed"])]
    lines.append(row(["---"] * 4))
    for name, rounds in raw.items():
        if target := SCENARIOS[name].target:
            medians = median_ratios(SCENARIOS[name], rounds)
            missed = sum(ratio < target.at(size) for size, ratio in medians.items())
            lines.append(
                row([name, *worst_and_mean(target, medians), f"{missed} of {len(medians)}"])
            )
    return "\n".join(lines)


def row_for_each_size(scenario: Scenario, rounds: Sequence[Round]) -> str:
    (subject,) = scenario.subjects
    gains = ratios(scenario, rounds, subject)
    columns = {"microseconds": size_names(rounds)}
    for each in scenario.contenders:
        columns[each.name] = [three_digits(median(column)) for column in times(rounds, each)]
    columns[f"{reference_name(scenario)} / {subject.name}"] = list(map(spread, gains))
    if scenario.link:
        for each in scenario.contenders:
            shares = link_shares(scenario, scenario.link, rounds, each.name)
            columns[f"link used by {each.name}"] = shares
    lines = [f"### {scenario.title}, {scenario.ranks} ranks", "", row(columns)]
    lines += [row(["---:"] * len(columns)), *map(row, zip(*columns.values(), strict=True))]
    if scenario.target:
        worst, mean = worst_and_mean(scenario.target, median_ratios(scenario, rounds))
        lines += ["", f"Worst size: {worst}. Geometric mean: {mean}."]
    return "\n".join(lines)


def table(scenario: Scenario, rounds: Sequence[Round]) -> str:
    if scenario.target or scenario.link:
        return row_for_each_size(scenario, rounds)
    lines = head(f"{scenario.title}, {scenario.ranks} ranks", "microseconds", size_names(rounds))
    for contender in scenario.contenders:
        medians = [three_digits(median(column)) for column in times(rounds, contender)]
        lines.append(row([contender.name, *medians, ""]))
    reference = reference_name(scenario)
    for subject in scenario.subjects:
        lines.append(ratio_row(f"{reference} / {subject.name}", ratios(scenario, rounds, subject)))
    return "\n".join(lines)


def headline_ratios(raw: Mapping[str, Sequence[Round]]) -> Ratios:
    """Of the scenarios that were run."""
    return {
        label: dict(
            zip(size_names(raw[name]), ratios(SCENARIOS[name], raw[name], subject), strict=True)
        )
        for label, (name, subject) in HEADLINES.items()
        if name in raw
    }


def headline_table(rows: Ratios) -> str:
    """The columns are the first row's sizes. The mean and the worst are of all of a row's sizes."""
    sizes = list(next(iter(rows.values())))
    lines = ["### Headlines", "", row(["ratio", *sizes, "geometric mean", "worst size"])]
    lines.append(row(["---", *["---:"] * (len(sizes) + 2)]))
    for label, rounds in rows.items():
        cells = [spread(rounds[size]) if size in rounds else "" for size in sizes]
        medians = {size: median(each) for size, each in rounds.items()}
        worst = min(medians, key=medians.__getitem__)
        mean = geometric_mean(medians.values())
        lines.append(
            row([label, *cells, f"**{mean:.2f}**", f"**{medians[worst]:.2f}** at {worst}"])
        )
    return "\n".join(lines)
