"""Every use of Ray's private names, so that a new version of Ray needs one file checked.

The only patches are those that keep a private Ray on the loopback interface.
"""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, utils, worker
from ray._private.node import Node
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.train._internal.session import _TrainingResult
from ray.train.torch import config as torch_backend
from ray.tune import Checkpoint
from ray.tune.trainable.trainable import _DICT_CHECKPOINT_FILE_NAME

TUNE_PICKLE_FILE = _DICT_CHECKPOINT_FILE_NAME  # Tune unpickles it if a checkpoint has one
LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
NON_SETTING_ATTRIBUTES = ("_is_frozen", "class")
_setup_process_group = torch_backend._setup_torch_process_group


def get_config_attributes(config: AlgorithmConfig) -> dict[str, Any]:
    """Return a config's settings as they were given, by the names of its methods' arguments."""
    # Tune passes a trial its metadata under names with two underscores.
    return {
        name.lstrip("_"): value
        for name, value in vars(config).items()
        if not name.startswith("__") and name not in NON_SETTING_ATTRIBUTES
    }


def get_remote_runners(group: EnvRunnerGroup) -> list[Any]:
    """Return the actors. A call through the group would restart one that raises an error."""
    return list(group._worker_manager.actors().values())


def count_usable_cpus() -> int:
    """Return Ray's count, which respects a container's limit."""
    return int(utils.get_num_cpus(override_docker_cpu_warning=True))


def init_on_loopback(temp_directory: Path, **options: Any) -> None:
    """Call `ray.init`, with its files in `temp_directory`."""
    with (
        # Ray reads this from the environment when it is imported, which is before this call.
        _patch_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard off, this server queries cloud metadata addresses.
        _patch_attribute(Node, "start_api_server", lambda *_, **__: None),
    ):
        defaults: dict[str, Any] = {"include_dashboard": False, "_temp_dir": str(temp_directory)}
        ray.init(address="local", **defaults | options)


def keep_learners_on_loopback() -> AbstractContextManager[None]:
    """On a private Ray, use a file for torch's rendezvous, whose port is open on all interfaces."""
    if not ip_address(ray.util.get_node_ip_address()).is_loopback:
        return nullcontext()
    node: Any = worker.global_worker.node
    path = Path(node.get_session_dir_path(), uuid.uuid4().hex)
    return _patch_attribute(
        torch_backend,
        "_setup_torch_process_group",
        lambda **arguments: _setup_process_group_with_file(path, **arguments),
    )


class AlgorithmInternals(Algorithm):
    """Accessors for the private state of Tune's `Trainable`."""

    def set_iteration(self, iteration: int) -> None:
        self._iteration = iteration

    def create_save_result(self, checkpoint: Checkpoint) -> Any:
        """Return what `Trainable.save` returns for this checkpoint."""
        return _TrainingResult(checkpoint, dict(self._last_result or {}))

    @property
    def trial_location(self) -> tuple[Any, str] | None:
        """The filesystem and path of the Tune trial's directory, or None outside Tune."""
        if self._storage is None:
            return None
        return self._storage.storage_filesystem, self._storage.trial_fs_path

    def _setup_logdir(self) -> None:
        """Outside Tune nothing is logged, so no directory is created in ~/ray_results."""
        if self.trial_location:
            super()._setup_logdir()  # type: ignore[no-untyped-call]


def _setup_process_group_with_file(path: Path, **arguments: Any) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK_INTERFACE, NCCL_SOCKET_IFNAME=LOOPBACK_INTERFACE)
    arguments["init_method"] = path.as_uri()
    _setup_process_group(**arguments)


@contextmanager
def _patch_attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
