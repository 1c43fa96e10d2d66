"""Ridge regression from a thumbnail to steering: the baseline that the network must outperform."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import Ridge

from models.pilotnet.network import Frames
from models.pilotnet.training import TrainingSet
from telemetry.laps.lap import Floats

THUMBNAIL_SIZE = (40, 10)
PENALTIES = np.logspace(0, 3, 7)


def predict_ridge_turns(training_set: TrainingSet, test_frames: Frames) -> Floats:
    """Fit on the network's training frames, and select the penalty on its epoch-selection frames."""
    pixels, is_training = _make_thumbnails(training_set.frames), ~training_set.is_selection
    targets = np.tile(training_set.turns[is_training, None], len(PENALTIES))
    ridges = Ridge(PENALTIES).fit(pixels[is_training], targets)
    residuals = (ridges.predict(pixels) - training_set.turns[:, None])[training_set.is_selection]
    return np.asarray(
        ridges.predict(_make_thumbnails(test_frames))[:, np.square(residuals).sum(axis=0).argmin()]
    )


def estimate_side_camera_correction(frames: Frames, turns: Floats, sides: NDArray[np.intp]) -> float:
    """Estimate the corrective turn at a side camera's position, from a fit to the centre frames.

    `sides` is 1 for the left camera, -1 for the right and 0 for the centre.
    """
    pixels, is_centre = _make_thumbnails(frames), sides == 0
    # A larger penalty would shrink the estimate.
    ridge = Ridge(PENALTIES.min()).fit(pixels[is_centre], turns[is_centre])
    extra_turns = ridge.predict(pixels[~is_centre]) - turns[~is_centre]
    return max(0.0, float(np.mean(extra_turns * sides[~is_centre])))


def _make_thumbnails(frames: Frames) -> Floats:
    thumbnails: Floats = np.array([Image.fromarray(frame).resize(THUMBNAIL_SIZE) for frame in frames], float)
    return thumbnails.reshape(len(frames), -1) / 255
