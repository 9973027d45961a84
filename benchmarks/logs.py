"""CPU time and peak memory of reading a mapped log, at two lengths. The log is repeated to each length."""

import resource
import time
from argparse import ArgumentParser
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from entropy_policies.logs.reading import read_log

COLUMNS = Path(__file__).parents[1] / "examples/nanobench-columns.yaml"


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of NanoBench")
    parser.add_argument("--minutes", type=int, nargs="+", default=[3, 30])
    options = parser.parse_args()
    header, *rows = options.log.read_text().splitlines()
    read_log(options.log, COLUMNS)  # loads the robot
    with TemporaryDirectory() as folder:
        for minutes in sorted(options.minutes):
            with (path := Path(folder, "long.csv")).open("w") as file:
                print(header, file=file)
                for step, row in enumerate(islice(cycle(rows), 6000 * minutes)):
                    print(f"{step / 100},{row.partition(',')[2]}", file=file)
            start = time.process_time()
            usable_s = read_log(path, COLUMNS).usable_steps().sum() / 100
            cpu_s, peak_mb = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            size_mb = path.stat().st_size / 1e6
            print(f"{minutes} min, {size_mb:.0f} MB: {usable_s:.0f} s usable; {cpu_s:.2f} s, {peak_mb:.0f} MB at most")


if __name__ == "__main__":
    main()
