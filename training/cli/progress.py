"""Progress bars for long jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 1.0


@contextmanager
def show_progress(job: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """The bar appears only if the job takes long, and is removed afterwards."""
    with tqdm(desc=job, unit=f" {unit}", delay=DELAY_SECONDS, mininterval=0.5, leave=False) as bar:
        yield create_progress_callback(bar)


def create_progress_callback(bar: Any) -> Callable[[int, int], None]:
    """Return a function that updates a tqdm bar, given the completed count and the total."""

    def update_bar(completed_count: int, total_count: int) -> None:
        bar.total = total_count
        bar.update(completed_count - bar.n)

    return update_bar
