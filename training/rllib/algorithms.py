"""An RLlib algorithm and a config for each trainer."""

from .algorithm import TeamAlgorithm
from .config import TeamConfig


class RegisteredConfig(TeamConfig):
    """Its `algo_class` has a default, so that it survives `from_dict`."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ALGORITHM_CLASSES[self.ALGORITHM])


class TeamPPOConfig(RegisteredConfig):
    ALGORITHM = "ppo"


class TeamPPO(TeamAlgorithm):
    CONFIG_CLASS = TeamPPOConfig


class TeamDQNConfig(RegisteredConfig):
    ALGORITHM = "dqn"


class TeamDQN(TeamAlgorithm):
    CONFIG_CLASS = TeamDQNConfig


class TeamCQConfig(RegisteredConfig):
    ALGORITHM = "cq"


class TeamCQ(TeamAlgorithm):
    CONFIG_CLASS = TeamCQConfig


ALGORITHM_CLASSES: dict[str, type[TeamAlgorithm]] = {"ppo": TeamPPO, "dqn": TeamDQN, "cq": TeamCQ}
