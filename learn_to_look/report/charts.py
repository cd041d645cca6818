"""The report's charts. Each is small enough to read on a phone."""

import io
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from learn_to_look.estimation.results import Panorama, Scene
from learn_to_look.geometry.arrays import Array
from learn_to_look.report.markup import Markup, image

_COLOURS = ("#1f6fb2", "#d9730d", "#17775a")
_SOFT = "#5b6775"
_LINE = "#dfe3e8"
_UNSEEN_BGR = (240, 236, 233)
_WIDEST_PICTURE_PX = 2048  # twice the page's width
_HALF_IN = (4.6, 2.8)  # a chart in one column
_WHOLE_IN = (9.6, 3.6)  # a chart across both
_SQUARE_IN = (4.6, 4.2)
# A camera's symbol, in its optical frame: the apex, and then the corners of the picture.
_CORNERS = np.array([[0, 0, 0], [-1, -0.7, 1.5], [1, -0.7, 1.5], [1, 0.7, 1.5], [-1, 0.7, 1.5]])
_PYRAMID = _CORNERS[[0, 1, 2, 0, 3, 4, 0, 2, 3, 4, 1]]  # in one stroke
_OVERLAY_PX = 640  # across
_MOST_DOTS = 100  # on a curve: more would merge
STILL_SHARE = 0.01  # of the other joint's travel: a joint that turned less never moved


def curves(title: str, unit: str, series: Mapping[str, Array], scale: str = "linear") -> Markup:
    """Plots quantities against the fixation's number. NaN leaves a gap."""
    axes = _axes(title, "fixation", unit)
    for (label, values), colour in zip(series.items(), _COLOURS, strict=False):
        numbers = np.arange(1, len(values) + 1)
        few = len(values) <= _MOST_DOTS
        axes.plot(numbers, values, ".-" if few else "-", c=colour, lw=1, ms=4, label=label)
    axes.set_yscale(scale)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _render(_with_legend(axes), title)


def miss_map(postures: Array, miss_deg: Array, floor_deg: float, joints: Sequence[str]) -> Markup:
    """Draws the expected miss on a grid of postures, or along the one joint that moves.

    The grid is over the first two joints.
    """
    title = "Expected miss, degrees"
    travel = np.ptp(postures[..., :2], axis=(0, 1))
    labels = [f"set-point of {joint}" for joint in joints]
    if len(joints) == 1 or travel.min() < STILL_SHARE * travel.max():
        servo = int(travel.argmax())
        axes = _axes(title, labels[servo], "", _WHOLE_IN)
        _draw_miss_curve(axes, postures[..., servo].ravel(), miss_deg.ravel())
    else:
        axes = _axes(title, labels[0], labels[1], _WHOLE_IN)
        _draw_miss_grid(axes, postures, miss_deg, floor_deg)
    return _render(axes, title)


def _draw_miss_curve(axes: Axes, set_points: Array, miss_deg: Array) -> None:
    order = set_points.argsort()
    axes.plot(set_points[order], miss_deg[order], c=_COLOURS[0])
    axes.set_ylim(0, 1.2 * miss_deg.max())
    axes.grid(color=_LINE)


def _draw_miss_grid(axes: Axes, postures: Array, miss_deg: Array, floor_deg: float) -> None:
    x, y = postures[..., 0], postures[..., 1]
    # The scale is wide enough for a head that aims at its floor to look pale all over.
    scale = Normalize(floor_deg, max(miss_deg.max(), 4 * floor_deg))
    axes.pcolormesh(x, y, miss_deg, shading="nearest", cmap="YlOrRd", norm=scale, ec="white")
    for across, up, miss in zip(x.ravel(), y.ravel(), miss_deg.ravel(), strict=True):
        ink = "white" if scale(miss) > 0.6 else "black"
        text = f"{miss:.2f}" if miss < 10 else f"{miss:.0f}"
        axes.text(across, up, text, c=ink, ha="center", va="center")


def motion_map(panorama: Panorama) -> Markup:
    """Draws the drift of each cell, over the mosaic in pale grey."""
    title = "How much the world moves"
    grid = panorama.grid
    labels = ("left, m at 1 m", "up, m at 1 m") if grid.flat else ("azimuth, °", "elevation, °")
    axes = _axes(title, *labels, _WHOLE_IN)
    edges = np.array([0, grid.width, grid.height, 0]) - 0.5
    extent = np.array([grid.left, grid.left, grid.top, grid.top]) - grid.step * edges
    if not grid.flat:
        extent = np.degrees(extent)
    grey = np.where(panorama.seen, cv2.cvtColor(panorama.colour, cv2.COLOR_BGR2GRAY), np.nan)
    axes.imshow(grey, cmap="gray", vmin=0, vmax=255, extent=tuple(extent))
    motion = np.where(panorama.seen, panorama.motion, np.nan)
    shown = axes.imshow(motion, cmap="OrRd", vmin=0, vmax=1, alpha=0.6, extent=tuple(extent))
    bar = axes.figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.02, 1)), ticks=[0, 1])
    bar.ax.set_yticklabels(["still", "keeps\nchanging"])
    bar.ax.tick_params(colors=_SOFT, labelsize=9, length=0)
    bar.ax.spines["outline"].set_color(_LINE)
    return _render(axes, title)


def scene(seen: Scene, title: str, elevation_deg: float, azimuth_deg: float) -> Markup:
    """Draws the landmarks in 3D, without far ones, and a pyramid for each pose of the camera."""
    axes = Figure(_SQUARE_IN, constrained_layout=True).add_subplot(projection="3d")
    places = seen.T_base_cameras[:, :3, 3]
    distances = np.linalg.norm(seen.landmarks - places.mean(0), axis=1)
    typical_m = float(np.median(distances))
    is_near = distances < 2 * typical_m
    landmarks = seen.landmarks[is_near]
    axes.scatter(*landmarks.T, c=seen.colours[is_near, ::-1] / 255, s=4, lw=0, depthshade=False)
    for pose in seen.T_base_cameras:
        corners = pose[:3, 3] + 0.05 * typical_m * _PYRAMID @ pose[:3, :3].T
        axes.plot(*corners.T, c=_COLOURS[0], lw=0.6)
    axes.set_proj_type("ortho")
    axes.view_init(elevation_deg, azimuth_deg)
    axes.set_box_aspect(np.ptp(np.vstack([landmarks, places]), axis=0) + 0.1 * typical_m, zoom=0.85)
    axes.set(xlabel="x", ylabel="y", zlabel="z")
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_major_locator(MaxNLocator(4))
    if elevation_deg == 0:  # the axis that is looked along has no room for labels
        axes.set(ylabel="", yticks=[])
    if elevation_deg == 90:
        axes.set(zlabel="", zticks=[])
    axes.set_title(title, loc="left", fontsize=11)
    axes.tick_params(colors=_SOFT, labelsize=9)
    return _render(axes, title)


def time_course(title: str, unit: str, times_s: Array, series: Mapping[str, Array]) -> Markup:
    """Plots quantities against time."""
    axes = _axes(title, "seconds", unit)
    for (label, values), colour in zip(series.items(), _COLOURS, strict=False):
        axes.plot(times_s, values, c=colour, lw=1.2, label=label)
    return _render(_with_legend(axes), title)


def mosaic(panorama: Panorama, description: str, frame: Panorama | None = None) -> Markup:
    """Draws a mosaic.

    If a later mosaic is given as its `frame`, it is drawn within that one's bounds, at half size.
    """
    picture = np.where(panorama.seen[..., None] > 0, panorama.colour, _UNSEEN_BGR).astype(np.uint8)
    grid = panorama.grid
    outer = (frame or panorama).grid
    step = max(outer.step, outer.step * outer.width / _WIDEST_PICTURE_PX)
    if frame:
        step *= 2
    left = grid.left - outer.left
    if not grid.flat:
        left = (left + np.pi) % (2 * np.pi) - np.pi
    affine = np.array([[grid.step, 0, -left], [0, grid.step, outer.top - grid.top]]) / step
    size = [max(1, round(side * outer.step / step)) for side in (outer.width, outer.height)]
    picture = cv2.warpAffine(picture, affine, size, borderValue=_UNSEEN_BGR)
    data = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 90))[1]
    return image(data.tobytes(), "image/jpeg", description)


def overlay(picture: Array, description: str) -> Markup:
    """Scales a check's overlay to the common width, with white margins if it is too tall."""
    zoom = _OVERLAY_PX / max(picture.shape[1], 4 / 3 * picture.shape[0])
    larger = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    side = (_OVERLAY_PX - larger.shape[1]) // 2
    framed = cv2.copyMakeBorder(larger, 0, 0, side, side, cv2.BORDER_CONSTANT, value=(255,) * 3)
    return image(cv2.imencode(".png", framed)[1].tobytes(), "image/png", description)


def _axes(title: str, across: str, up: str, size_in: tuple[float, float] = _HALF_IN) -> Axes:
    axes = Figure(size_in, constrained_layout=True).add_subplot()
    # Matplotlib would take the text between two dollar signs for TeX.
    title, across, up = (text.replace("$", r"\$") for text in (title, across, up))
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel(across, color=_SOFT)
    axes.set_ylabel(up, color=_SOFT)
    axes.tick_params(colors=_SOFT, labelsize=9, length=0, which="both")
    for spine in axes.spines.values():
        spine.set_color(_LINE)
    return axes


def _with_legend(axes: Axes) -> Axes:
    axes.grid(color=_LINE)
    if len(axes.lines) > 1:
        axes.legend(fontsize=9, ncol=3, edgecolor=_LINE, handlelength=1.2, columnspacing=1)
    return axes


def _render(axes: Axes, description: str) -> Markup:
    data = io.BytesIO()
    axes.figure.canvas.print_figure(data, format="png", dpi=200)
    return image(data.getvalue(), "image/png", description)
