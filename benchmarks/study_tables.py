"""Print a study's tables from the per-run data in docs/results, without training.

python -m benchmarks.study_tables wildfire
"""

import argparse
import csv

from hyprl_envs import shortest_plan
from hyprl_training.studies.design import STUDIES
from hyprl_training.studies.tables import create_tables, format_markdown

from . import ROOT_DIRECTORY

RESULTS_DIRECTORY = ROOT_DIRECTORY / "docs" / "results"
TEXT_COLUMNS = ("case", "method", "team")


def read_results(study_name):
    with (RESULTS_DIRECTORY / f"{study_name}.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        for column in row.keys() - TEXT_COLUMNS:
            row[column] = float(row[column] or "nan")
    return rows


def format_study_tables(study_name):
    """Return the table for the whole budget, then one for each of the paper's episode budgets."""
    study = STUDIES[study_name]
    optimal_lengths = {
        case.name: len(shortest_plan(study.world, **case.options)) for case in study.cases
    }
    tables = create_tables(study, read_results(study_name), optimal_lengths)
    return [format_markdown(table) for table in tables]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    print(*format_study_tables(parser.parse_args().study), sep="\n")


if __name__ == "__main__":
    main()
