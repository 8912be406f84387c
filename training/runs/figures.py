"""A run's learning curve, and an animation of its team."""

import io
import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from hyprl_envs import Array, Frame, Task
from hyprl_envs.rendering import Viewer

from ..collection.evaluation import run_episodes
from ..data.seeding import RandomStream, create_rng
from ..policies.joint_policy import JointPolicy

MAX_FRAMES = 150
FRAME_MS, LAST_FRAME_MS = 350, 2000


def encode_gif(images: Sequence[Array]) -> bytes:
    """Encode RGB images, which may differ in size. A long sequence is subsampled."""
    stride = math.ceil(len(images) / (MAX_FRAMES + 1))
    frames = [Image.fromarray(image) for image in (*images[:-1:stride], images[-1])]
    width, height = max(frame.width for frame in frames), max(frame.height for frame in frames)
    padded = (
        ImageOps.expand(frame, (0, 0, width - frame.width, height - frame.height), "white")
        for frame in frames
    )
    first, *others = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in padded)
    buffer = io.BytesIO()
    durations = [FRAME_MS] * len(others) + [LAST_FRAME_MS]
    first.save(buffer, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
    return buffer.getvalue()


def compute_final_frame(task: Task, policy: JointPolicy, seed: int | None) -> Frame:
    return _render_episode(task, policy, seed, stride=0)[1]


def record_episode_gif(task: Task, policy: JointPolicy, seed: int | None) -> tuple[bytes, Frame]:
    """Return a GIF of one episode, and its last frame."""
    stride = 1 + compute_final_frame(task, policy, seed).step // MAX_FRAMES
    images, final_frame = _render_episode(task, policy, seed, stride)
    return encode_gif(images), final_frame


def plot_learning_curve(curve: list[dict[str, Any]]) -> bytes:
    from matplotlib.figure import Figure  # slow to import, and needed only at the end

    def get_column(name: str) -> Array:
        return np.array([row.get(name) for row in curve], float)

    figure, thousands = Figure(figsize=(10, 3)), get_column("env_steps") / 1000
    figure.subplots_adjust(0.06, 0.17, 0.98, 0.9, wspace=0.28)
    names = ("satisfaction", "steps", "team_return")
    for axes, name in zip(figure.subplots(1, 3), names, strict=True):
        axes.plot(
            thousands, get_column(f"sampled_{name}"), color="#9AA0A8", label="training episodes"
        )
        axes.step(
            thousands, get_column(name), ".-", where="post", color="#0072B2", label="best team"
        )
        axes.set(title=name.replace("_", " "), xlabel="env steps (thousands)", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylim(-0.05, 1.05)
    figure.axes[0].legend(frameon=False)
    return encode_png(figure, dpi=120)


def encode_png(figure: Any, dpi: int) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def _render_episode(
    task: Task, policy: JointPolicy, seed: int | None, stride: int
) -> tuple[list[Array], Frame]:
    """Run one episode. Return every `stride`-th image, if any, and the frame of its verdict."""
    viewer, images = Viewer(task, "rgb_array"), []
    with closing(run_episodes(task, policy, 1, create_rng(seed, RandomStream.REPORT, 0))) as steps:
        for index, step in enumerate(steps):
            viewer.record_episode_step(step.envs)
            if stride and (index % stride == 0 or step.decided_indices.size):
                env_image = step.envs.vector_env.render()
                images.append(np.asarray(viewer.render() if env_image is None else env_image))
            if step.decided_indices.size:
                break
    return images, viewer.get_frame()
