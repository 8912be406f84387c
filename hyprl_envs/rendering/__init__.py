"""Renders an episode as text, as an image or in a window."""

from .image import render_image
from .viewer import RENDER_MODES, Viewer

__all__ = ["RENDER_MODES", "Viewer", "render_image"]
