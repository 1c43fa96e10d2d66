"""The public wrapper of a trained model, which saves it and runs it on recorded laps."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from racer.api.evaluation_results import Evaluation
from racer.api.study import PathLike, Study, make_dataframe
from telemetry.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from models.live import model as live


@dataclass(frozen=True)
class Model:
    """A trained model, returned by `train` and `load_model`."""

    stored: live.TrainedModel
    trained_on: Study | None = None  # None for a model that was loaded from a file

    def __repr__(self) -> str:
        metadata = self.stored.metadata
        subject_kind = "SIMULATED subjects" if metadata.simulated else "subjects"
        skill_text = "has shown skill" if self.has_skill else "has shown NO SKILL, and gives no estimate"
        return (
            f"<Model of {metadata.recipe.target}, from {len(metadata.subjects)} {subject_kind}. "
            f"It {skill_text}.>"
        )

    @property
    def evaluation(self) -> Evaluation:
        """The stored scores on held-out subjects: `live()` for the estimate, `scores` for the bare output."""
        return Evaluation.from_details(self.stored.metadata.evaluation)

    @property
    def has_skill(self) -> bool:
        """Whether the model passed the skill test. Without skill, it gives only its bare output."""
        return self.stored.metadata.has_skill

    @property
    def measures(self) -> list[str]:
        """The names of the measures that the model needs."""
        return self.stored.metadata.measures

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to a file.

        The study of a newly trained model records `path`, so that a withdrawal can list the affected models.

        Parameters
        ----------
        path : str or Path
            The file to write, conventionally with the suffix .net.
        overwrite : bool, default False
            Replace `path` if it exists.

        Returns
        -------
        None

        Raises
        ------
        InputError
            If `path` exists and `overwrite` is False, or a training subject has since been withdrawn.

        Examples
        --------
        >>> racer.train("my-study", features="paper").save("model.net", overwrite=True)
        """
        from models.live.model import save_model

        path = Path(path).expanduser()
        require_absent_model_path(path, overwrite)
        if self.trained_on:
            with self.trained_on.open() as store:
                store.record_model(path, self.stored.metadata.subjects)
        save_model(self.stored, path, overwrite)

    def estimate(
        self, lap_path: PathLike, window_s: float | None = None, *, bare_output: bool = False
    ) -> DataFrame:
        """Compute the estimates that the game showed, or would have shown, during a recorded lap.

        Parameters
        ----------
        lap_path : str or Path
            A lap file, such as one from `Study.lap_path`.
        window_s : float, optional
            The window length in seconds. It applies only with `bare_output`, and defaults to the model's.
        bare_output : bool, default False
            Return the network's output for each window, with or without skill.

        Returns
        -------
        pandas.DataFrame
            One row per estimate, with the columns of `racer estimate`. Where `status` is neither "ok" nor
            "bare", `estimate` is NaN.

        Raises
        ------
        InputError
            If the lap is missing, damaged or too short for one estimate.

        Examples
        --------
        >>> model = racer.load_model("model.net")
        >>> lap_path = racer.open_study("my-study").lap_path("sim01", 5)
        >>> estimates = model.estimate(lap_path, bare_output=True)
        """
        from models.live.offline_estimates import ESTIMATE_COLUMNS, compute_estimate_rows

        return make_dataframe(
            ESTIMATE_COLUMNS,
            compute_estimate_rows(self.stored, Path(lap_path).expanduser(), window_s, bare_output),
        )


def require_absent_model_path(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} already exists. Choose another name, or add --overwrite (in Python, overwrite=True)."
        )
