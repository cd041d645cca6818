"""The usual offline way: OpenCV's stitching calibration, then a servo model fitted to it."""

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from learn_to_look.simulator._types import Array, Limits

_NEIGHBOURS = 6  # matching all pairs is several times slower
_CONFIDENCE = 1.0  # cv2.Stitcher's default
_LEAST_FEATURES = 10  # in a frame that is kept
_LEAST_FRAMES = 6  # that match one another


class Stitching:
    """SIFT, pairwise homographies and ray bundle adjustment, as in cv2.Stitcher.

    The servo model has what the spherical model has: two free axes in either order, gains,
    curvature and backlash. OpenCV's camera has a focal length and no distortion.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = np.transpose(limits)
        # The hotel room is soft, and the default threshold finds too few points in it.
        self._sift = cv2.SIFT_create(800, contrastThreshold=0.01)
        self._features: list[cv2.detail.ImageFeatures] = []
        self._postures: list[Array] = []
        self._approaches: list[Array] = []
        self._posture = np.zeros(2)
        self._approach = np.zeros(2)
        self.focal_px: float | None = None

    def learn(self, frame: Array, posture: Array) -> None:
        self._moved_to(posture)
        features = cv2.detail.computeImageFeatures2(self._sift, frame)
        if len(features.getKeypoints()) >= _LEAST_FEATURES:
            self._features.append(features)
            self._postures.append(posture)
            self._approaches.append(self._approach)

    def _moved_to(self, posture: Array) -> None:
        change = posture - self._posture
        self._posture = posture
        self._approach = np.where(change, np.sign(change), self._approach)

    def solve(self) -> None:
        """Calibrates from all frames, and leaves `focal_px` None if OpenCV gives up."""
        kept = np.arange(len(self._features))
        kept = kept[np.ravel(cv2.detail.leaveBiggestComponent(*self._match(kept), _CONFIDENCE))]
        if len(kept) < _LEAST_FRAMES:
            return
        features, matches = self._match(kept)
        _, cameras = cv2.detail_HomographyBasedEstimator().apply(features, matches, None)
        for camera in cameras:
            camera.R = camera.R.astype(np.float32)
        adjuster = cv2.detail_BundleAdjusterRay()
        adjuster.setConfThresh(_CONFIDENCE)
        adjuster.setTermCriteria((cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 30, 1e-6))
        converged, cameras = adjuster.apply(features, matches, cameras)
        if converged:
            self.focal_px = float(np.median([camera.focal for camera in cameras]))
            poses = Rotation.from_matrix([c.R * np.sign(np.linalg.det(c.R)) for c in cameras])
            self._fit_servos(
                np.array(self._postures)[kept], np.array(self._approaches)[kept], poses
            )

    def aim(self, frame: Array, posture: Array, pixel: Array) -> Array:
        self._moved_to(posture)
        if self.focal_px is None:
            return posture
        ray = np.append(pixel - (np.array(frame.shape[1::-1]) - 1) / 2, self.focal_px)
        target = self._pose(posture, self._approach).apply(ray / np.linalg.norm(ray))

        def solve(approach: Array) -> Array:
            fit = least_squares(
                lambda p: self._pose(p, approach).apply([0, 0, 1]) - target, posture
            )
            return fit.x

        # The first solution tells from which side each joint arrives, and so its backlash.
        approach = np.sign(solve(self._approach) - posture)
        return np.clip(solve(approach), *self._limits)

    def _match(self, indices: Array) -> tuple[list[cv2.detail.ImageFeatures], list]:
        """Matches each of these frames with its nearest neighbours by posture."""
        features = [self._features[i] for i in indices]
        postures = np.array(self._postures)[indices]
        distances = np.linalg.norm(postures[:, None] - postures, axis=-1)
        ranks = distances.argsort().argsort()
        near = ranks <= _NEIGHBOURS
        matcher = cv2.detail_BestOf2NearestMatcher(False, 0.3)
        matches = matcher.apply2(features, cv2.UMat((near | near.T).astype(np.uint8)))
        for match in matches:  # OpenCV scores the best pairs 0, taking them for duplicates
            # This is Brown and Lowe's confidence, which OpenCV gives to all other pairs.
            match.confidence = match.num_inliers / (8 + 0.3 * len(match.matches))
        return features, matches

    def _fit_servos(self, postures: Array, approaches: Array, poses: Rotation) -> None:
        """Fits the servo model to the cameras' poses, with either joint carrying the other."""
        steps = (poses[:-1].inv() * poses[1:]).as_rotvec()
        axes = np.linalg.lstsq(np.diff(postures, axis=0), steps, rcond=None)[0]
        home = poses[int(np.linalg.norm(postures, axis=1).argmin())].as_rotvec()
        start = np.concatenate([home, axes.ravel(), np.zeros(4)])

        def residuals(servos: Array, outer: int) -> Array:
            return (_pose(servos, outer, postures, approaches).inv() * poses).as_rotvec().ravel()

        fits = [
            least_squares(residuals, start, loss="soft_l1", f_scale=3e-3, args=(outer,))
            for outer in (0, 1)
        ]
        self._outer = 1 if fits[1].cost < fits[0].cost else 0
        self._servos = fits[self._outer].x

    def _pose(self, posture: Array, approach: Array) -> Rotation:
        return _pose(self._servos, self._outer, posture, approach)


def _pose(servos: Array, outer: int, postures: Array, approaches: Array) -> Rotation:
    """Returns the camera's rotation by the servo model, where joint `outer` carries the other."""
    home = servos[:3]
    axes = servos[3:9].reshape(2, 3)
    curvature = servos[9:11]
    backlash = servos[11:]
    turns = postures + curvature * postures**2 - backlash * approaches
    carrier, carried = (Rotation.from_rotvec(turns[..., [i]] * axes[i]) for i in (outer, 1 - outer))
    return Rotation.from_rotvec(home) * carrier * carried
