"""Records the states of one episode and renders the latest."""

from typing import Any

import numpy as np

from hyprl_spec.rewards import RewardMachineOutput

from ..scene import Frame, Scene
from ..task import ProductVectorEnv, Task
from ..world import Array, State
from .image import render_image
from .text import render_text

RENDER_MODES = ("ansi", "rgb_array", "human")
CLAUSE_STATUS_LABELS = {  # keyed by (satisfied, conclusive)
    (True, True): "met",
    (True, False): "holds",
    (False, False): "open",
    (False, True): "violated",
}


class Viewer:
    FPS = 4

    def __init__(self, task: Task, mode: str) -> None:
        self._task = task
        self._mode = mode
        self._history: list[State] = []
        self._clock: Any = None  # set while a window is open

    def record_episode_step(self, episode: ProductVectorEnv) -> None:
        """Record the current step of `episode`."""
        self.record_step(episode.snapshot.state, episode.status)

    def record_step(self, state: State, status: RewardMachineOutput) -> None:
        """Record one step. Step 0 starts a new episode."""
        self._status = status
        self._history[status.step[0] :] = [state]
        if self._mode == "human":
            self.render()

    def get_frame(self) -> Frame:
        """Return the frame of the last recorded step."""
        scene = self._task.simulator.scene(self._history) or Scene(np.zeros((0, 0), bool), [])
        satisfied, conclusive = self._status.clauses[0], self._status.settled[0]
        clause_statuses = {
            name: CLAUSE_STATUS_LABELS[satisfied[index], conclusive[index]]
            for index, name in enumerate(self._task.spec.clauses)
        }
        return Frame(scene, len(self._history) - 1, clause_statuses)

    def render(self) -> Array | str | None:
        if self._mode == "ansi":
            return render_text(self.get_frame())
        pixels = np.array(render_image(self.get_frame()))
        if self._mode == "rgb_array":
            return pixels
        self._update_window(pixels)
        return None

    def close(self) -> None:
        if self._clock:
            import pygame

            pygame.display.quit()
            self._clock = None

    def _update_window(self, pixels: Array) -> None:
        import pygame  # prints a banner on import, and only the "human" mode needs it

        surface = pygame.surfarray.make_surface(pixels.swapaxes(0, 1))
        if not self._clock:
            pygame.display.init()
            pygame.display.set_caption("hyprl")
            self._clock = pygame.time.Clock()
        window = pygame.display.get_surface()
        if not window or window.get_size() != surface.get_size():
            window = pygame.display.set_mode(surface.get_size())
        window.blit(surface, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self.FPS)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_clock": None}
