"""Export a study as tidy CSV, as a BIDS dataset or as FANN training data."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from models.data.training_config import TrainingConfig
from racer.api.study import Study, read_item_texts
from telemetry.exporters.bids import export_bids
from telemetry.exporters.output_directory import create_output_directory
from telemetry.exporters.tidy import export_tidy
from telemetry.measures import select_measures

DEFAULT_CSV_WINDOW_S = 30.0  # the shortest window that every measure supports
DEFAULT_FANN_WINDOW_S = 20.0  # the default of `racer train`


def export_study(
    study: Study,
    export_format: Literal["csv", "bids", "fann"],
    output_directory: Path,
    config: TrainingConfig,
    *,
    pool: bool,
    identifying: bool,
) -> None:
    with (
        study.authorize("An export").open() as store,
        create_output_directory(output_directory) as staging_directory,
    ):
        subjects = store.list_subjects()
        store.record_output(output_directory)
        if export_format == "csv":
            export_tidy(
                store,
                staging_directory,
                select_measures(config.features),
                config.window_s or DEFAULT_CSV_WINDOW_S,
                read_item_texts(store),
            )
        elif export_format == "bids":
            store.require_laps()
            export_bids(store, staging_directory, read_item_texts(store), identifying=identifying)
        else:
            from models.data.dataset_builder import load_dataset
            from models.learners.fann_export import export_fann

            config = replace(config, window_s=config.window_s or DEFAULT_FANN_WINDOW_S)
            export_fann(load_dataset(store, config, pool), config, staging_directory)
        store.require_present(subjects)
