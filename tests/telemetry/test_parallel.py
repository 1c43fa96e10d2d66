import os
import signal
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest

from models.data.dataset_builder import load_dataset
from models.data.folds import FOLD_FACTORIES
from models.data.training_config import TrainingConfig
from models.effects.measurements import Measurements, Site
from models.evaluation import cross_validation, permutation
from models.evaluation.search import SearchGrid, list_hyperparameters, list_measure_selections, run_search
from models.learners.plain import PlainLearner
from models.live.evaluation import score_live
from telemetry import parallel
from telemetry.errors import InputError
from telemetry.measures import MEASURES, select_measures
from telemetry.study import StudyStore


@pytest.fixture
def force_workers(monkeypatch):
    """Make tasks small, and send them to workers regardless of their duration."""
    monkeypatch.setattr(parallel, "TIMING_SAMPLE_S", 0)
    monkeypatch.setattr(parallel, "MIN_PARALLEL_WORK_S", 0)
    monkeypatch.setattr(parallel, "MIN_PARALLEL_WORK_WITH_POOL_S", 0)
    monkeypatch.setattr(parallel, "_count_usable_cores", lambda job_count: job_count or 2)
    monkeypatch.setattr(PlainLearner, "rows_per_job", 300)


def get_worker_pids(job_count):
    return set(parallel.run_jobs(lambda _: os.getpid(), range(20), "Asking", job_count))


def compute_results(dataset, cache_directory, job_count):
    fast_config, folds = TrainingConfig(engine="fast"), FOLD_FACTORIES["rolling"](dataset)
    search_result = run_search(
        dataset,
        fast_config,
        SearchGrid(list_measure_selections(dataset), list_hyperparameters("auto", [2, 4], [10])),
        cache_directory,
        job_count,
    )
    return np.concatenate(
        [
            cross_validation.cross_validate(dataset, TrainingConfig(engine="fann"), folds, job_count).network,
            cross_validation.cross_validate(dataset, fast_config, folds, job_count).network,
            permutation.run_permutation_test(dataset, fast_config, 30, job_count).permuted,
            permutation.run_permutation_test(
                dataset, TrainingConfig(method="robust"), 60, job_count
            ).permuted,
            search_result.nested.network,
            [loss for _, loss in search_result.ranking],
        ]
    )


def test_run_jobs_small_job_starts_no_workers():
    assert get_worker_pids(2) == {os.getpid()}


def test_run_jobs_two_workers_match_one(make_dataset, tmp_path, force_workers):
    dataset = make_dataset(subjects=5)
    assert get_worker_pids(2) - {os.getpid()}
    np.testing.assert_array_equal(
        compute_results(dataset, tmp_path, 2), compute_results(dataset, tmp_path, 1)
    )


def test_run_jobs_two_dask_workers_match_one_job(make_dataset, tmp_path, force_workers):
    distributed = pytest.importorskip("distributed")
    dataset = make_dataset(subjects=5)
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**settings) as local_cluster,
        parallel.use_cluster(local_cluster.scheduler_address),
    ):
        assert os.getpid() not in get_worker_pids(None)
        on_cluster = compute_results(dataset, tmp_path, None)
    np.testing.assert_array_equal(on_cluster, compute_results(dataset, tmp_path, 1))


def test_run_jobs_scheduler_without_workers_explains_how_to_start_them():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as local_cluster,
        parallel.use_cluster(local_cluster.scheduler_address),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.1),
        pytest.raises(InputError, match="dask worker"),
    ):
        get_worker_pids(None)


def test_run_jobs_killed_worker_raises_input_error(force_workers):
    parent_pid = os.getpid()
    with pytest.raises(InputError, match="worker was killed"):
        list(parallel.run_jobs(lambda _: os.getpid() == parent_pid or os._exit(9), range(20), "Asking", 2))


ENDLESS_JOB_SCRIPT = """
import os, signal, sys, time
from telemetry import parallel

signal.signal(signal.SIGINT, signal.default_int_handler)
parallel.TIMING_SAMPLE_S = parallel.MIN_PARALLEL_WORK_S = 0
parallel._count_usable_cores, parent = lambda _: 2, os.getpid()
try:
    for worker in parallel.run_jobs(lambda _: time.sleep(0.01) or os.getpid(), range(100_000), "Waiting"):
        if worker != parent:
            print(worker, flush=True)
            for _ in range(600):  # a signal that arrives just before a sleep is handled only after it
                time.sleep(0.1)
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_run_jobs_sigint_stops_workers_without_traceback_or_warning():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS_JOB_SCRIPT], start_new_session=True, **pipes
    ) as process:
        worker_pid = int(process.stdout.readline())
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == 130
    assert not any(word in stderr for word in ("Traceback", "Warning")), stderr
    with pytest.raises(ProcessLookupError):
        os.kill(worker_pid, 0)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_run_jobs_parent_terminated_or_killed_stops_workers(signal_number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS_JOB_SCRIPT], **pipes) as process:
        assert int(process.stdout.readline()) != process.pid
        process.send_signal(signal_number)
        # the pipe stays open while any worker or tracker lives
        remaining_stdout, _ = process.communicate(timeout=60)
    assert (process.returncode, remaining_stdout) == (-signal_number, "")


def test_use_cluster_without_dask_explains_installation(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="pip install"), parallel.use_cluster("tcp://127.0.0.1:8786"):
        pass


def test_lap_measurement_two_workers_match_one(exaggerated_study, force_workers):
    config = TrainingConfig(window_s=20, features="standard", personal_baseline=True, engine="fast")

    def measure_study(job_count):
        with StudyStore(exaggerated_study) as study:
            dataset = load_dataset(study, config, jobs=job_count)
            measurements = Measurements(select_measures("sdlp_m,steering_entropy"))
            measurements.add_site(Site("", study), job_count)
            live = score_live(study, dataset, config, job_count).to_scores()
            return (
                dataset.columns,
                dataset.excluded_laps,
                dataset.baseline_input_names,
                measurements.to_dataframe().to_csv(),
                live,
            )

    np.testing.assert_equal(measure_study(2), measure_study(1))


def test_load_dataset_notebook_measure_runs_in_calling_process(exaggerated_study, force_workers, monkeypatch):
    custom_measure = replace(MEASURES["sdlp_m"], name="process", group="mine", compute=lambda _: os.getpid())
    monkeypatch.setitem(MEASURES, "process", custom_measure)
    with StudyStore(exaggerated_study) as study:
        assert set(load_dataset(study, TrainingConfig(features="mine"), jobs=2).inputs.flat) == {os.getpid()}


def test_prefetch_results_after_error_defers_next_job():
    started = []
    futures = parallel.prefetch_results(lambda number: started.append(number) or 6 // number, [3, 0, 2])
    assert next(futures).result() == 2
    assert isinstance(next(futures).exception(), ZeroDivisionError) and started == [3, 0]
    assert [future.result() for future in futures] == [3]
