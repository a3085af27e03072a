"""Check every answer of two replicas while servers are killed, frozen and moved."""

import argparse
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from bench.faults.run import SHORT, Plan, soak
from bench.soak.steady import steady_soak


def under_faults(plan, folder):
    result = soak(plan, folder)
    for counts in (result.faults, result.answers, result.outages):
        print("", *(f"{count:9,} {kind}" for kind, count in counts.most_common()), sep="\n")
    print(f"\n{result.refreshes:9,} refreshes")
    return (
        result.wrong,
        f"All {result.answers.total():,} answers were right: no wrong allow, no lost session.",
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--checks", type=int, help=f"at least this many (default: {Plan.checks:,})")
    parser.add_argument("--rounds", type=int, help=f"of faults, at least (default: {Plan.rounds})")
    parser.add_argument(
        "--seed", type=int, default=0, help="chooses the order of the faults, and their victims"
    )
    parser.add_argument("--short", action="store_true", help="one round with few users, as in CI")
    steady = parser.add_argument_group("with no faults, through Envoy, watching memory")
    steady.add_argument("--seconds", type=int, help="run this soak instead, from 10 to 86400")
    steady.add_argument("--rate", type=int, default=60, help="actions a second, from 20 to 500 (default: 60)")
    arguments = parser.parse_args()
    if arguments.seconds is not None and not (
        10 <= arguments.seconds <= 86_400 and 20 <= arguments.rate <= 500
    ):
        parser.error("--seconds is from 10 to 86400, and --rate from 20 to 500")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers stop too

    folder = Path(tempfile.mkdtemp(prefix="extauthz-soak-"))
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    if arguments.seconds:
        wrong, summary = steady_soak(folder, arguments.seconds, arguments.rate)
    else:
        plan = SHORT if arguments.short else Plan()
        checks, rounds = arguments.checks or plan.checks, arguments.rounds or plan.rounds
        plan = replace(plan, checks=checks, rounds=rounds, seed=arguments.seed)
        wrong, summary = under_faults(plan, folder)
    if wrong:
        print("\nFAILED", *wrong, sep="\n", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    print(f"\n{summary}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pytest.skip.Exception as missing:
        sys.exit(missing.msg)
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
