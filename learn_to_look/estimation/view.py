"""One camera frame, made small, with what registration needs to know of it."""

from __future__ import annotations

from functools import cached_property, lru_cache

import cv2
import numpy as np

from learn_to_look.estimation.depth_images import read_depth, read_patches
from learn_to_look.estimation.flicker import row_gains, without_flicker
from learn_to_look.estimation.results import Quality
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens, rescale

PICTURE_AREA = 320 * 240
_DETAIL_AREA = 1280 * 720
_SHORTEST_SIDE_PX = 64
_LONGEST_SIDE_PX = 16384
_LARGEST_ASPECT = 6
TILE_PX = 16  # of the picture
COARSE = 2  # the pyramid level that the mosaic is kept at

_LEAST_NOISE = 0.04  # rounding and compression leave this much gradient energy in a smooth sky
_SMOOTHED_NOISE = 10.0  # the most that a camera's own smoothing leaves
_NOISE_LOSS = 0.35  # tiles that lose this share of their gradient energy by halving are all noise
_TEXTURE_OVER_NOISE = 4.0  # in gradient energy; noise alone almost never reaches it
_REPEATING = 0.6  # the correlation at which a shifted picture could be taken for itself
_LEAST_TILES = 6  # fewer cannot outvote a false match
_DARK_GREY = 30  # a mean below this, with no texture, is a lens cap or a dark room
_UNCLIPPED_GREY = (3, 250)  # beyond these a tile shows none of its noise
_ONE_EDGE = 0.96  # how alike the tiles' orientations are in a picture of a single edge
_LOCAL_CELLS = 2.5  # the sigma of the neighbourhood whose brightness and contrast are removed
# The steps of the R2 low-discrepancy sequence, which fills a plane evenly.
_EVEN_STEPS = np.array([0.7548776662, 0.5698402910])

_scaled_lens = lru_cache(maxsize=16)(Lens.scaled)  # cached, as a lens keeps its tables and rays


def picture_scale(size: tuple[int, int]) -> float:
    """Returns the factor by which `shrink` resizes frames of a size."""
    return min(1.0, float(np.sqrt(PICTURE_AREA / (size[0] * size[1]))))


def is_resized(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Returns whether two sizes differ, but have the same shape to within a pixel."""
    return size != other and abs(size[0] * other[1] - size[1] * other[0]) <= max(size[0], other[0])


def shrink(frame: Array) -> Array:
    """Returns the picture that is learned from: the frame in BGR, at about 320 x 240 in area."""
    _check_frame(frame)
    scale = picture_scale((frame.shape[1], frame.shape[0]))
    if 0.5 < scale < 1:
        frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    elif scale < 1:
        while scale < 1 / 6:
            frame = _halve(frame)
            scale = 2 * scale
        # Averaging over a fractional area is many times slower than these two steps.
        frame = _halve(cv2.resize(frame, None, fx=2 * scale, fy=2 * scale))
    return frame.copy() if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)


def detail_of(frame: Array) -> Array:
    """Returns the picture that an arm's features are found in: the frame in grey, up to 720p."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if frame.ndim == 3 else frame.copy()
    scale = float(np.sqrt(_DETAIL_AREA / grey.size))
    if scale >= 1:
        return np.asarray(grey)
    return np.asarray(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


class View:
    """A shrunken frame, with the pyramid, texture and noise that are computed from it on demand.

    Attributes:
        picture: The frame as `shrink` makes it, in BGR.
        size: The width and the height of the full frame.
        mask: An image whose zeros mark what is ignored, if any.
        camera: The camera's index from 0, on a head that has several.
        speeds: The servos' speeds in set-points a second, for a frame of a sweep. A rolling shutter
            shears the picture by them.
        scale: Pixels of the picture for each pixel of the frame.
        detail: The frame as `detail_of` makes it. Only an arm's views have it.
        depth_m: A depth camera's reading for each pixel of the picture, or 0 where it has none.
    """

    def __init__(
        self,
        picture: Array,
        size: tuple[int, int],
        mask: Array | None = None,
        camera: int = 0,
        speeds: Array | None = None,
        detail: Array | None = None,
        depth_m: Array | None = None,
    ) -> None:
        self.picture = picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        self.size = (int(size[0]), int(size[1]))
        self.mask = mask
        self.camera = camera
        self.speeds = speeds
        self.scale = picture_scale(self.size)
        self.detail = detail
        self.depth_m = depth_m

    @classmethod
    def of(cls, frame: Array, camera: int = 0, in_detail: bool = False) -> View:
        """Returns the view of a full frame. A ValueError says why it cannot be used."""
        picture = shrink(frame)
        size = frame.shape[1], frame.shape[0]
        return cls(picture, size, camera=camera, detail=detail_of(frame) if in_detail else None)

    def without_detail(self) -> View:
        return View(
            self.picture, self.size, self.mask, self.camera, self.speeds, None, self.depth_m
        )

    def masked(self, mask: Array | None) -> View:
        """Returns the view with another mask, or this very view if it has that one."""
        if mask is self.mask:
            return self
        return View(
            self.picture, self.size, mask, self.camera, self.speeds, self.detail, self.depth_m
        )

    def inverse_depth_at(self, pixel: Array) -> tuple[float, float] | None:
        """Returns the depth camera's reading at a pixel of the frame, if any, and its sigma."""
        if self.depth_m is None:
            return None
        return read_depth(self.depth_m, rescale(pixel, self.scale))

    def patch_inverse_depths(self, pixels: Array) -> tuple[Array, Array]:
        """Returns the readings of patches around pixels of the frame, or 0, and their variances."""
        if self.depth_m is None:
            return np.zeros(len(pixels)), np.ones(len(pixels))
        return read_patches(self.depth_m, rescale(pixels, self.scale))

    @property
    def grey(self) -> Array:
        """The picture in grey, without the bands of flickering light."""
        return without_flicker(cv2.cvtColor(self.picture, cv2.COLOR_BGR2GRAY), self.flicker)

    @cached_property
    def flicker(self) -> Array | None:
        """The light on each row, or None if the picture has no bands."""
        return row_gains(cv2.cvtColor(self.picture, cv2.COLOR_BGR2GRAY))

    @cached_property
    def levels(self) -> list[Array]:
        """The smoothed grey picture at full, half and quarter size."""
        levels = [cv2.GaussianBlur(self.grey.astype(np.float32), (5, 5), 0.8)]
        for _ in range(COARSE):
            levels.append(_halve(levels[-1]))
        return levels

    def lens_at(self, lens: Lens, level: int) -> Lens:
        """Returns the frame's lens in the pixels of one level, cached for each `lens` object."""
        height, width = self.levels[level].shape
        return _scaled_lens(lens, self.scale / 2**level, (width, height))

    def visible(self, shape: tuple[int, ...]) -> Array:
        """Returns 1 where nothing is masked and 0 elsewhere, for the picture resized to a shape."""
        if self.mask is None:
            return np.ones(shape[:2], np.float32)
        open_share = _resize((self.mask > 0).astype(np.float32), shape)
        return (open_share > 0.99).astype(np.float32)

    @cached_property
    def texture(self) -> tuple[Array, Array]:
        """The coarse picture without its local brightness and contrast, and its weight.

        Exposure, vignetting and the room's contrast all cancel here, so one prior fits any scene.
        """
        coarse = self.levels[COARSE]
        visible = self.visible(coarse.shape)
        share = _blur(visible, _LOCAL_CELLS) + 1e-6
        detail = (coarse - _blur(coarse * visible, _LOCAL_CELLS) / share) * visible
        energy = _blur(detail * detail, _LOCAL_CELLS) / share
        total = energy + 0.5 + 4 * self.noise
        return detail / np.sqrt(total), visible * energy / total

    @cached_property
    def noise(self) -> float:
        """The gradient energy that noise alone gives a tile, read off the quietest tiles.

        Halving a picture leaves a scene's gradient energy about as it is, and halves that of
        noise, also of noise that the camera has smoothed or compressed.
        """
        brightness = _tile_means(self.levels[COARSE], TILE_PX >> COARSE)
        darkest, brightest = _UNCLIPPED_GREY
        usable = (darkest < brightness) & (brightness < brightest)
        usable &= self.visible(brightness.shape) > 0
        fine = _gradient_energy(self._structure)[usable]
        coarse = _gradient_energy(_structure_tensors(self.levels, COARSE))[usable]
        quiet = np.argsort(fine)[: len(fine) // 4]
        # The more energy the halving takes from the quiet tiles, the more of it was noise.
        noise_share = (1 - coarse[quiet].sum() / (fine[quiet].sum() + 1e-9)) / _NOISE_LOSS
        energy = float(noise_share.clip(0.05, 1) * fine[quiet].sum()) / max(len(quiet), 1)
        if energy > _SMOOTHED_NOISE:  # a fine pattern, unless it is as rough as noise is
            kernel = np.array([1, -2, 1], np.float32)  # the second difference
            roughness = np.median(np.abs(cv2.sepFilter2D(self.grey, cv2.CV_32F, kernel, kernel)))
            energy = min(energy, max(_SMOOTHED_NOISE, 0.03 * float(roughness) ** 2))
        return max(energy, _LEAST_NOISE)

    @cached_property
    def textured(self) -> Array:
        """The mask of the tiles that hold more than noise and a smooth slope."""
        energy = _gradient_energy(self._structure)
        visible = self.visible(energy.shape) > 0
        textured: Array = visible & (energy > _TEXTURE_OVER_NOISE * self.noise)
        return textured

    @cached_property
    def tile_centres(self) -> Array:
        """The centres of the textured tiles, in pixels of the frame.

        Any first few are spread evenly. So links that take the first few share their patches.
        """
        tiles = np.argwhere(self.textured)[:, ::-1]
        tiles = tiles[np.argsort(tiles @ _EVEN_STEPS % 1)]
        return rescale(tiles.astype(float), TILE_PX / self.scale)

    def is_textured_at(self, pixels: Array) -> Array:
        """Returns whether each pixel of the frame lies in a textured tile."""
        return np.asarray(self.textured[self.tiles_at(pixels)])

    def tiles_at(self, pixels: Array) -> tuple[Array, Array]:
        """Returns the row and the column of the tile that is nearest to each pixel of the frame."""
        tiles = ((pixels + 0.5) * (self.scale / TILE_PX)).astype(int)
        rows, columns = self.textured.shape
        return tiles[:, 1].clip(0, rows - 1), tiles[:, 0].clip(0, columns - 1)

    @cached_property
    def quality(self) -> Quality:
        """The verdict on the picture by itself, before it is matched with any other."""
        if self.textured.sum() < _LEAST_TILES:
            is_dark = self.levels[COARSE].mean() < _DARK_GREY
            return Quality.COVERED if is_dark else Quality.FEATURELESS
        xx, xy, yy = (part[self.textured] for part in self._structure)
        # Tiles that all have one and the same edge cannot show a motion along it.
        oriented = np.hypot(((xx - yy) / (xx + yy)).mean(), (2 * xy / (xx + yy)).mean())
        return Quality.FEATURELESS if oriented > _ONE_EDGE else Quality.GOOD

    @cached_property
    def repeat_px(self) -> float:
        """The least shift, in pixels of the frame, after which the middle looks the same again."""
        detail = self.levels[1] - _blur(self.levels[1], 4)
        y, x = (side // 3 for side in detail.shape)
        correlation = cv2.matchTemplate(detail, detail[y:-y, x:-x], cv2.TM_CCOEFF_NORMED)
        rows, columns = np.nonzero(correlation > _REPEATING)
        # Along an edge it looks the same all the way, which is no repeat.
        apart = correlation[(rows + y) // 2, (columns + x) // 2] < _REPEATING / 3
        return float(np.hypot(rows - y, columns - x)[apart].min(initial=np.inf)) * 2 / self.scale

    @cached_property
    def _structure(self) -> tuple[Array, Array, Array]:
        return _structure_tensors(self.levels, 1)


def _gradient_energy(tensors: tuple[Array, Array, Array]) -> Array:
    xx, _, yy = tensors
    return np.asarray(xx + yy)


def _structure_tensors(levels: list[Array], level: int) -> tuple[Array, Array, Array]:
    """Returns the covariance of one level's gradient in each tile: xx, xy and yy."""
    dx, dy = (
        cv2.Sobel(levels[level], -1, *order, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    x, y, xx, xy, yy = (
        _tile_means(part, TILE_PX >> level) for part in (dx, dy, dx * dx, dx * dy, dy * dy)
    )
    return xx - x * x, xy - x * y, yy - y * y


def _check_frame(frame: Array) -> None:
    if not isinstance(frame, np.ndarray):
        raise ValueError(f"a frame must be a numpy array, not {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (3,)):
        raise ValueError(f"a frame must be uint8, grey or BGR, not {frame.dtype} {frame.shape}")
    short, long = sorted(frame.shape[:2])
    if short < _SHORTEST_SIDE_PX or long > min(_LONGEST_SIDE_PX, _LARGEST_ASPECT * short):
        raise ValueError(
            f"a frame's sides must be {_SHORTEST_SIDE_PX} to {_LONGEST_SIDE_PX} pixels and at most"
            f" {_LARGEST_ASPECT} to 1, not {frame.shape[1]}x{frame.shape[0]}"
        )


def _resize(image: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA))


def _tile_means(image: Array, side: int) -> Array:
    rows = image.shape[0] // side
    columns = image.shape[1] // side
    return _resize(image[: rows * side, : columns * side], (rows, columns))


def _halve(image: Array) -> Array:
    return _tile_means(image, 2)


def _blur(image: Array, sigma: float) -> Array:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))
