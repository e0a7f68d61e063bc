"Run some of the benchmarks. What has a record with today's method is skipped, so a stopped command can be repeated."

import argparse
import re

from benchmarks.grid import GRID
from benchmarks.priors import record_priors
from benchmarks.runner import RECORDS, measure

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="+", choices=[*GRID, "priors"], metavar="GROUP", help=", ".join([*GRID, "priors"]))
parser.add_argument("--data", required=True, help="the folder with the tasks' files")
parser.add_argument("--cache", help="a folder for the encoded texts, so that each is encoded once")
parser.add_argument("--out", default=RECORDS, help="the folder of records")
parser.add_argument("--only", default="", help="a regular expression, matched against 'TASK METHOD LABELS'")
given = parser.parse_args()

for group in given.groups:
    command = f"python -m benchmarks {group} --data DATA --cache CACHE"
    if group == "priors":
        print(record_priors(given.data, given.cache, given.out, command)["results"]["priors"])
    for run in GRID.get(group, ()):
        if re.search(given.only, name := f"{run.task} {run.method} {run.labels}"):
            record = measure(run, given.data, given.out, given.cache, command)
            print(f"{name}: {record['seconds']} seconds", flush=True)
