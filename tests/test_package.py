"""The package works where it is installed."""

import shutil
import subprocess
import sys
import sysconfig

from .processes import ROOT, Python

TRAIN_MODULES = (
    "ray",
    "torch",
    "matplotlib",
    "scipy",
    "safetensors",
    "filelock",
    "psutil",
    "supersuit",
)


def test_commands_work_without_train_extra(tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys({TRAIN_MODULES}))
import hyprl_envs
from hyprl_training.cli import main

hyprl_envs.parallel_env("wildfire", render_mode="rgb_array").reset()
open("log.csv", "w").write("episode,step,x\\n0,0,1")
commands = ["list"], ["explain", "pcp"], ["plan", "pcp"], ["check", "forall a. x[a] > 0", "log.csv"]
assert [main(arguments) for arguments in commands] == [0] * 4
sys.exit(main(["train", "wildfire"]))
"""
    assert "Run: pip install 'hyprl[train]" in Python("-c", script, cwd=tmp_path).finish(2)


def test_wheel_trains_outside_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in ("hyprl_spec", "hyprl_envs", "training"):
        shutil.copytree(ROOT / package, source / package)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    Python("-m", "build", "--wheel", "--no-isolation", cwd=source).finish()
    wheel = next(source.glob("dist/*.whl"))
    Python("-m", "pip", "install", "--no-deps", "--target", site, wheel, cwd=tmp_path).finish()
    assert not (site / "training").exists()

    # Without the site module, the editable install of the checkout cannot be imported.
    arguments = ["-S", site / "bin" / "hyprl", "train", "wildfire", "--steps", 40_000]
    path = f"{site}:{sysconfig.get_path('purelib')}"
    assert "Satisfied in" in Python(*arguments, cwd=tmp_path, env={"PYTHONPATH": path}).finish()


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "hyprl_training", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "argparse" in imported
    assert not {"ray", "torch", "numpy"} & set(imported)


def test_local_training_does_not_import_ray(tmp_path):
    script = """
import sys
from hyprl_training.cli import main

assert main(["train", "wildfire", "--steps", "2000"]) == 0
assert "ray" not in sys.modules
"""
    Python("-c", script, cwd=tmp_path).finish()
