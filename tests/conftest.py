import os

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.fixture
def hyprl(capsys):
    """Return a function that runs the CLI in this process: (exit status, stdout, stderr)."""
    from hyprl_training.cli import main

    def run_cli(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run_cli


@pytest.fixture(scope="session")
def private_ray():
    """Start one Ray on the loopback interface, which all tests of this process share."""
    import ray

    from hyprl_training import start_ray

    start_ray(num_cpus=2, object_store_memory=100_000_000, log_to_driver=False)
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    yield
    ray.shutdown()


@pytest.fixture
def build_algorithm(private_ray):
    """Return a function that builds a config's algorithm, which is stopped after the test."""
    algorithms = []

    def build_algorithm(config):
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield build_algorithm
    for algorithm in algorithms:
        algorithm.stop()
