"""Checks many generated programs: `python -m tests.composition.generator --help`."""

import argparse
import random
import sys
import time
import traceback
from collections import Counter

import plait
from tests.composition.generator.cases import HIGHEST_ORDER, STATEMENTS_BY_ORDER, draw_case
from tests.composition.generator.reduction import failure, reduced


def main():
    parser = argparse.ArgumentParser(description="Check generated programs against their oracles.")
    parser.add_argument("--seed", type=int, default=0, help="of the first program; the next add 1")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument(
        "--statements",
        type=int,
        default=STATEMENTS_BY_ORDER[0],
        help="the most in a function: with fewer, programs are quicker to check",
    )
    parser.add_argument(
        "--order",
        type=int,
        choices=range(HIGHEST_ORDER + 1),
        default=HIGHEST_ORDER,
        help="the highest of a derivative: lower ones are quicker to check",
    )
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--reduce", action="store_true", help="cut failing programs down")
    parser.add_argument("--verbose", action="store_true", help="print each seed, to find a crash")
    parser.add_argument("--interpret", action="store_true", help="leave the compiler out: quicker")
    options = parser.parse_args()
    plait.config.verify, plait.config.disable_jit = True, options.interpret
    features, failed, count = Counter(), [], 0
    deadline = time.monotonic() + options.seconds
    for seed in range(options.seed, options.seed + options.count):
        case, found = draw_case(random.Random(seed), options.statements, options.order)
        if time.monotonic() > deadline:
            break
        features.update(found)
        count += 1
        if options.verbose:
            print("checking", seed, flush=True)
        if (error := failure(case)) is not None:
            failed.append(seed)
            print(f"seed {seed} fails:", "".join(traceback.format_exception(error, limit=-3)))
            if options.reduce:
                case = reduced(case)
                print(case.source, case[1:], sep="\n")
            sys.stdout.flush()
    print(f"{count} programs from seed {options.seed}; {len(failed)} failed: {failed}")
    for feature, number in features.most_common():
        print(f"{number / count:4.0%} with {feature}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
