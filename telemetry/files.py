"""Writing files that are either whole or absent, even after a power cut, and locking them."""

import errno
import fcntl
import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from telemetry.errors import InputError

PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE = 0o700, 0o600
TEMPORARY_FILE_PATTERN = f".{'[0-9a-f]' * 16}.part"
STAGING_LOCK_NAME = ".lock"


def write_atomically(
    path: Path, content: bytes, *, overwrite: bool = False, temporary_path: Path | None = None
) -> None:
    """`temporary_path` names a file with reserved space, so that a full disk cannot fail the write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = temporary_path or path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        temporary_path.touch()
        with temporary_path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # marks it as in use for remove_temporary_files
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())
            if overwrite:
                temporary_path.replace(path)
            else:
                rename_exclusively(temporary_path, path)
    except OSError as error:  # report `path`, not the temporary file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(path.parent)


def rename_exclusively(source: Path, target: Path) -> None:
    """Rename the file `source`, or raise InputError if `target` exists, in one atomic step.

    FAT and exFAT have no hard links, so there the check and the rename are two steps.
    """
    try:
        target.hardlink_to(source)
    except FileExistsError:
        raise _make_exists_error(target) from None
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        require_absent_path(target)
        source.rename(target)
    else:
        source.unlink()


def move_privately(source: Path, target: Path) -> None:
    """Move a file or directory to the new path `target`, with access for its owner alone."""
    if source.is_dir():
        source.chmod(PRIVATE_DIRECTORY_MODE)
        source.rename(target)  # fails unless `target` is absent or empty
    else:
        source.chmod(PRIVATE_FILE_MODE)
        rename_exclusively(source, target)


def require_absent_path(path: Path) -> None:
    if path.exists():
        raise _make_exists_error(path)


def _make_exists_error(path: Path) -> InputError:
    return InputError(f"{path} already exists, and racer overwrites nothing. Choose another name.")


def find_unused_path(path: Path) -> Path:
    """Return `path` if it does not exist, or else the first free one of name-2, name-3 and so on."""
    candidates = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def sync_directory(directory: Path) -> None:
    """Make the entries of `directory` durable, which syncing a file does not."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_temporary_files(directory: Path) -> list[Path]:
    """Delete and return the files that a killed `write_atomically` left in `directory`."""
    removed = []
    for path in directory.glob(TEMPORARY_FILE_PATTERN):
        with suppress(OSError):
            if not is_locked(path):
                path.unlink()
                removed.append(path)
    return removed


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a directory in which to build the output. It is not hidden, since a kill leaves data in it."""
    remove_abandoned_staging_directories(output_directory)
    parent = output_directory if output_directory.is_dir() else output_directory.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    staging_directory = Path(tempfile.mkdtemp(prefix=_get_staging_prefix(output_directory), dir=parent))
    try:
        with lock_file(staging_directory / STAGING_LOCK_NAME):
            (content := staging_directory / "content").mkdir()
            yield content
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def remove_abandoned_staging_directories(output_directory: Path) -> None:
    for directory in find_staging_directories(output_directory):
        with suppress(OSError):
            if not is_locked(directory / STAGING_LOCK_NAME):
                shutil.rmtree(directory)


def find_staging_directories(output_directory: Path) -> list[Path]:
    return [
        *output_directory.glob(pattern := f"{glob.escape(_get_staging_prefix(output_directory))}*"),
        *output_directory.absolute().parent.glob(pattern),
    ]


def _get_staging_prefix(output_directory: Path) -> str:
    return f"{output_directory.resolve().name}.unfinished-by-racer-"


@contextmanager
def lock_file(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Lock the file `path`, creating it if necessary. The kernel releases the lock if its holder dies.

    With `wait=False`, a held lock raises BlockingIOError. NFS requires the descriptor to be writable.
    """
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def is_locked(path: Path) -> bool:
    """Whether a live process holds an exclusive lock on the file `path`."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def read_limited(path: Path, max_bytes: int, file_kind: str) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no {file_kind} at {path}.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit for a {file_kind}, {max_bytes / 1e6:,.0f} MB.")
    return path.read_bytes()
