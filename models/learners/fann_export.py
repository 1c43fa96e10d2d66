"""Export a dataset as FANN training files, for use with FANN's tools."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from models.data.dataset import Dataset
from models.data.training_config import TrainingConfig
from models.learners.plain import StandardScaler
from models.learners.registry import create_learner
from telemetry.exporters.output_directory import write_json
from telemetry.laps.lap import Floats
from telemetry.tabular.writer import Column, write_table

ROW_COLUMNS = tuple(map(Column, ("subject", "lap", "start_s")))


def export_fann(dataset: Dataset, config: TrainingConfig, output_directory: Path) -> None:
    """Inputs are scaled as for the paper's network, since FANN has no missing values."""
    targets = dataset.get_truth(config)
    classifies = dataset.get_target(config).classifies
    inputs = create_learner(dataset, config).select_inputs(dataset.feature_matrix)
    scaler = StandardScaler.fit(inputs, targets, classifies)
    _write_training_file(output_directory / "all.train", scaler.transform(dataset.inputs), targets)
    write_table(
        output_directory / "rows.csv",
        ROW_COLUMNS,
        zip(dataset.subjects.tolist(), dataset.positions.tolist(), dataset.starts_s.tolist(), strict=True),
    )
    input_names = [dataset.names[column] for column in scaler.columns]
    description = {
        "output": config.target,
        "threshold": config.threshold,
        "window_s": config.window_s,
        "personal_baseline": config.personal_baseline,
        "inputs": [
            {"name": name, "mean": mean, "spread": deviation}
            for name, mean, deviation in zip(input_names, scaler.means, scaler.spreads, strict=True)
        ],
        "inputs_left_out": [name for name in dataset.names[: inputs.shape[1]] if name not in input_names],
        "thresholds": asdict(dataset.thresholds),
        "sources": dataset.sources,
        "simulated": dataset.simulated,
    }
    write_json(output_directory / "description.json", description)


def _write_training_file(path: Path, inputs: Floats, targets: Floats) -> None:
    with path.open("w") as file:
        file.write(f"{len(inputs)} {inputs.shape[1]} 1\n")
        np.savetxt(file, np.column_stack([inputs, targets]), " ".join(["%.8g"] * inputs.shape[1]) + "\n%.8g")
