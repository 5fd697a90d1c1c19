"""Takes one constraint out of a target file, and sees whether `fix --confirm` gets its witness through all the same."""

from __future__ import annotations

import argparse
import json
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, install_peers, models_script, report


@dataclass(frozen=True)
class Case:
    target: str
    constraint: str
    witness: str


def cases_of(targets: list[str]) -> list[Case]:
    return [
        Case(target, refusal["id"], refusal["witness"])
        for target in targets
        for refusal in report("targets", target)["refusals"]
        if refusal["witness"]
    ]


def outcome(case: Case, peers: Path, seconds: int) -> str | None:
    """None if the compiler never fails, since the usual clean-up has taken the form out already."""
    with tempfile.TemporaryDirectory() as folder:
        model, forgetful = Path(folder, "witness.onnx"), Path(folder, "forgetful.toml")
        models_script(peers, "witness", case.witness, model)
        forgetful.write_text(f"extends = {json.dumps(case.target)}\ndrop = [{json.dumps(case.constraint)}]\n")
        output = Path(folder, "fitted.onnx")
        result = report("fix", model, "-t", forgetful, "-o", output, "--confirm", f"--time-limit={seconds}")
    if result["kind"] == "error":
        return f"error: {result['message']}"
    if not result["fits"]:
        return f"not mended: {'; '.join(result['notes']) or 'declined'}"
    return f"mended, with {result['learned'].count('[[refuses]]')} learned" if result["learned"] else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev healing", description=__doc__)
    parser.add_argument("-t", "--targets", required=True, help="with commas between; their compilers must be installed")
    parser.add_argument("-n", "--count", type=int, default=16, help="how many refusals to try")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time-limit", type=int, default=20, help="seconds for one compile")
    parser.add_argument("--peers", type=Path, default=BUILD / "bench" / "peers", help="a Python environment with onnx")
    options = parser.parse_args()
    install_peers(options.peers)
    cases = cases_of(options.targets.split(","))
    random.Random(options.seed).shuffle(cases)
    outcomes: list[str] = []
    print("| Target | Constraint | Outcome |\n|---|---|---|")
    for case in cases:
        found = outcome(case, options.peers, options.time_limit)
        print(f"| {case.target} | {case.constraint} | {found or 'no refusal'} |", flush=True)
        outcomes += [found] if found else []
        if len(outcomes) == options.count:
            break
    print(f"\n{sum(each.startswith('mended') for each in outcomes)} of {len(outcomes)} refusals were mended.")


if __name__ == "__main__":
    main()
