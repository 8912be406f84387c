"""Record the seeded result of a short run in every training regime, or compare with a record.

    python -m benchmarks.seeded_results before.json    # records, since the file is new
    python -m benchmarks.seeded_results before.json    # after a refactoring: compares

Weights depend on the processor's arithmetic, so a record is valid only on the machine that made it.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import safetensors.numpy

from . import EXAMPLES_DIRECTORY

RANDOM_CELLS = "--set starts=random --set goals=random"
REGIMES = {
    "deterministic": "wildfire --set size=5 --patience 40000",
    "deterministic-four-agents": "navigation --set agents=4 --steps 60000",
    "deterministic-sparse": "wildfire --reward sparse --steps 40000",
    "random-steps": "wildfire --set slip=0.1 --steps 150000",
    "random-starts": f"navigation {RANDOM_CELLS} --steps 100000",
    "large-team": "crowd --set agents=8 --steps 12000",
    "large-team-invariants": "crowd --set agents=12 --set collisions=forbid --steps 8000",
    "large-team-sparse": f"navigation --set agents=4 {RANDOM_CELLS} --reward sparse --steps 3e4",
    "opponents": "pursuit --set opponents=chaser --steps 60000",
    "opponents-random-starts": "tag:make_env --set workers=0 --steps 20000",
    "shared-policy": "maze --set property=robustness --steps 50000",
    "recurrent": "memory --network recurrent --steps 40000",
    "robustness-reward": "wildfire --reward robustness --steps 40000",
    "env-reward": "spread:make_env --set workers=0 --reward env --steps 20000",
    "attached-deterministic": "opacity:make_env --set workers=0 --steps 40000",
    "attached-continuous": "spread:make_env --set workers=0 --set continuous=true --steps 20000",
    "attached-images": "pursuit_images:make_env --set workers=0 --steps 3000",
    "attached-masks": "tictactoe:make_env --set workers=0 --steps 12000",
    "attached-batched": "vmas_navigation:make_env --set num_envs=64 --steps 20000",
    "own-world": "relay:Relay --steps 40000",
    "dqn": "wildfire --algo dqn --steps 30000",
    "cq": "navigation --algo cq --shield --steps 60000",
}
REPORT_KEYS = ("satisfaction", "steps", "team_return", "env_steps", "first_satisfied_at")


def run_regime(arguments):
    """Return the report's figures, and digests of the learning curve and the stored weights."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "hyprl_training", "train", *arguments.split()]
        command += ["--seed", "7", "--episodes", "64", "--out", directory]
        subprocess.run(command, cwd=EXAMPLES_DIRECTORY, check=True, stdout=subprocess.DEVNULL)
        report = json.loads(Path(directory, "report.json").read_text())
        tensors = safetensors.numpy.load_file(Path(directory, "policies.safetensors"))
        contents = {
            "curve": Path(directory, "curve.csv").read_bytes(),
            "weights": b"".join(tensors[name].tobytes() for name in sorted(tensors)),
        }
    digests = {name: hashlib.sha256(content).hexdigest()[:16] for name, content in contents.items()}
    return {key: report[key] for key in REPORT_KEYS} | digests


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("record", type=Path)
    parser.add_argument("regimes", nargs="*", metavar="REGIME", help=", ".join(REGIMES))
    arguments = parser.parse_args()
    record = json.loads(arguments.record.read_text()) if arguments.record.exists() else {}
    changed_count = 0
    for name in arguments.regimes or REGIMES:
        result = run_regime(REGIMES[name])
        if name not in record:
            record[name] = result
            arguments.record.write_text(json.dumps(record, indent=2))
            print(f"recorded   {name}", flush=True)
        elif result == record[name]:
            print(f"unchanged  {name}", flush=True)
        else:
            changed_count += 1
            print(f"CHANGED    {name}: {record[name]} -> {result}", flush=True)
    return 1 if changed_count else 0


if __name__ == "__main__":
    sys.exit(main())
