"""Starts a private Ray on loopback, or joins a cluster."""

import logging
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray

from ..errors import RunError
from . import watchdog
from .internals import count_usable_cpus, init_on_loopback

PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, puts every socket on 127.0.0.1
    "SPT_NOENV": "1",  # or process titles overwrite the variable that the watchdog searches for
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",  # there are few actors, and each starts its own worker
    "RAY_prestart_worker_first_driver": "0",
}
# A socket's path may have 103 bytes on macOS, and Ray adds 80 to the temporary directory's.
MAX_TEMP_PATH_BYTES = 23
TORCH_CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
_watchdogs: list[subprocess.Popen[bytes]] = []


def start_ray(address: str | None = None, **options: Any) -> None:
    """Join the cluster at `address`, or start a Ray that is unreachable from other machines.

    Does nothing if this process is already connected. `options` are passed to `ray.init`.
    """
    if ray.is_initialized():
        return
    options = {"logging_level": logging.ERROR, **options}
    if address is not None:
        ray.init(address=address, **options)
        return
    directory = _create_temp_directory()
    _watchdogs.append(
        subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__, directory],
            stdin=subprocess.PIPE,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    )
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # or Ray would store one in ~/.ray
    variables = PRIVATE_ENVIRONMENT | {
        watchdog.MARKER_VARIABLE: str(directory),
        # torch.distributed creates this directory, although nothing is compiled.
        TORCH_CACHE_VARIABLE: os.environ.get(TORCH_CACHE_VARIABLE, str(directory / "torch")),
    }
    with _set_environment(variables):
        init_on_loopback(directory, **options)


def connect_to_ray(address: str | None, min_cpus: int = 0, **options: Any) -> None:
    """Call `start_ray`. A private Ray gets at least `min_cpus`, and failures raise `RunError`."""
    if address is None:
        start_ray(num_cpus=min_cpus if min_cpus > count_usable_cpus() else None, **options)
        return
    try:
        start_ray(address, **options)
    except ConnectionError as error:
        raise RunError(f"cannot reach a Ray cluster at {address}: {error}") from None


def _create_temp_directory() -> Path:
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > MAX_TEMP_PATH_BYTES:
        parent = "/tmp"
    return Path(tempfile.mkdtemp(prefix="ray", dir=parent)).resolve()


@contextmanager
def _set_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set these variables temporarily, and keep any others that Ray sets meanwhile."""
    original = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(original)
