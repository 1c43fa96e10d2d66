import pytest

from telemetry.importers.recording import ImportDiagnostics, RecordingSpec


@pytest.fixture
def warning_messages():
    return []


@pytest.fixture
def open_recording(tmp_path, warning_messages):
    """Return a function that makes the RecordingSpec and ImportDiagnostics for a path or for file content."""

    def open_file(source):
        path = tmp_path / "recording"
        if isinstance(source, str | bytes):
            path.write_bytes(source.encode() if isinstance(source, str) else source)
        else:
            path = source
        return RecordingSpec(path, "P01"), ImportDiagnostics(path, warning_messages.append)

    return open_file
