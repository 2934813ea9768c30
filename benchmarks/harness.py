"""Runs contests: python -m benchmarks.harness [MODULE...] [--rows N] [--only TEXT] [--rounds N]

A module here lists `Contest`s (see fanfold/bench/contest.py) in `CONTESTS`. Each entrant runs as a
process of its own that imports the module, so import libraries inside the jobs. Jobs may be
lambdas or partials. A module with `main(folder)` in place of `CONTESTS` measures by itself.
"""

import sys

from fanfold.bench.contest import Contest

__all__ = ["Contest"]


def main():
    import argparse
    import importlib
    import pkgutil
    from pathlib import Path

    from fanfold.bench.measure import hold
    from fanfold.bench.plot import svg
    from fanfold.bench.results import to_json

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="by default, all")
    parser.add_argument("--rows", type=int, help="in place of each contest's own sizes")
    parser.add_argument("--only", default="", help="text in a contest's name")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("data"), help="for generated files")
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--plot", type=Path, help="draw them here, as SVG")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    folder = arguments.folder.resolve()
    found = [module.name for module in pkgutil.iter_modules([Path(__file__).parent])]
    every = [name for name in found if name not in ("data", "harness") and "test_" not in name]
    results = []
    for name in arguments.modules or sorted(every, key=lambda name: name != "standard"):
        print(f"\n# {name}", flush=True)
        module = importlib.import_module(f"benchmarks.{name}")
        if not hasattr(module, "CONTESTS"):
            module.main(folder)
        for contest in getattr(module, "CONTESTS", ()):
            for rows in [arguments.rows] if arguments.rows else contest.sizes:
                if arguments.only in contest.name:
                    results.append(hold(module.__name__, contest, rows, folder, arguments.rounds))
                    print(results[-1], flush=True)
    if arguments.json:
        arguments.json.write_text(to_json(results))
    if arguments.plot:
        arguments.plot.write_text(svg(results))
    return any(result.different for result in results)


if __name__ == "__main__":
    sys.exit(main())
