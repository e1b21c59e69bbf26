"""Output files that appear complete or not at all and never replace an input, and CSV escaping."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from eye_detection_ros.errors import OutputError

_PARTIAL_PREFIX = ".partial-"
_PARTIAL_DIRECTORY_NAME = re.compile(r"\.partial-[a-z0-9_]{8}")
_PARTIAL_FILE_NAME = re.compile(r"\.partial-[0-9a-f]+(\.\w+)?")
_LOCK_NAME = ".lock"
_BLOCK_BYTES = 2**20
_FORMULA_START = re.compile(r"'*(\s*[=+@-]|[\t\r])")


def check_output_path(path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Raise the `OutputError` that `write_atomically` would raise for an existing `path`."""
    if not path.exists():
        return
    if not path.is_file():
        raise OutputError(f"{path} is not a regular file, so results cannot be written there")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise OutputError(f"{path} is an input, and is never replaced; choose another output")
    if not overwrite:
        raise OutputError(f"{path} exists; pass --overwrite to replace it")


class OutputTransaction:
    """A context manager that stages output files in hidden directories until `commit` renames them all.

    Args:
        overwrite: Whether existing files may be replaced.
        inputs: Files that are never replaced.
    """

    def __init__(self, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
        self._overwrite = overwrite
        self._inputs = tuple(inputs)
        self._cleanup = ExitStack()
        self._staging_directories: dict[Path, Path] = {}
        self._staged_paths: dict[Path, Path] = {}
        self._replaceable_paths: set[Path] = set()
        self._resumable_paths: set[Path] = set()

    def __enter__(self) -> "OutputTransaction":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stage_file(self, path: Path, *, overwrite: bool = False, resume: bool = False) -> Path:
        """Create and return the file to write instead of `path`. It has the same suffix.

        Args:
            path: The final path. Missing directories are created.
            overwrite: Replace an existing `path` even if the transaction does not overwrite.
            resume: Replace an existing `path` if the new file begins with all of its bytes.

        Raises:
            OutputError: If `path` may not be replaced, is already staged, or its directory is not writable.
        """
        if path in self._staged_paths:
            raise OutputError(f"two results would both be written to {path}")
        overwrite = overwrite or self._overwrite
        check_output_path(path, overwrite=overwrite or resume, inputs=self._inputs)
        if overwrite:
            self._replaceable_paths.add(path)
        elif resume:
            self._resumable_paths.add(path)
        parent = path.resolve().parent
        with report_write_errors(path):
            if parent not in self._staging_directories:
                parent.mkdir(parents=True, exist_ok=True)
                self._staging_directories[parent] = self._cleanup.enter_context(
                    create_partial_directory(parent)
                )
            staged_path = self._staging_directories[parent] / f"{len(self._staged_paths)}{path.suffix}"
            staged_path.touch()
        self._staged_paths[path] = staged_path
        return staged_path

    def commit(self, *, remove_first: Path | None = None) -> None:
        """Rename the staged files in the order of staging. If any cannot be stored, none is renamed.

        Args:
            remove_first: A file that describes the old contents, and must not outlive them.
        """
        for path, staged_path in self._staged_paths.items():
            # Some file systems report a full disk only here. It also keeps a power loss from emptying `path`.
            with report_write_errors(path), staged_path.open("r+b") as file:
                os.fsync(file.fileno())
            is_resumed = path in self._resumable_paths and path.is_file() and _is_prefix(path, staged_path)
            check_output_path(path, overwrite=path in self._replaceable_paths or is_resumed)
        if remove_first:
            remove_first.resolve().unlink(missing_ok=True)
        for path, staged_path in self._staged_paths.items():
            staged_path.replace(path.resolve())


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a hidden file with the suffix of `path`, which becomes `path` if the block raises no error."""
    with OutputTransaction(overwrite=overwrite, inputs=inputs) as transaction:
        yield transaction.stage_file(path)
        transaction.commit()


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError`, such as a full disk, to an `OutputError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def create_partial_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden temporary directory in `parent`, locked against `remove_stale_partials`."""
    while True:
        directory = Path(tempfile.mkdtemp(prefix=_PARTIAL_PREFIX, dir=parent))
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
            # Another process can remove the directory before it is locked.
            with suppress(FileNotFoundError):
                lock = cleanup.enter_context((directory / _LOCK_NAME).open("ab"))
                # Where a file system has no locks, `remove_stale_partials` removes nothing.
                with suppress(OSError):
                    _lock_file(lock, blocking=True)
            if (directory / _LOCK_NAME).exists():
                yield directory
                return


def remove_stale_partials(directory: Path) -> None:
    """Remove what killed processes left in `directory`. The kernel releases a process's lock when it dies."""
    for path in directory.glob(f"{_PARTIAL_PREFIX}*"):
        with suppress(OSError):
            if path.is_symlink():
                continue
            if path.is_file() and _PARTIAL_FILE_NAME.fullmatch(path.name):
                path.unlink()
            elif _PARTIAL_DIRECTORY_NAME.fullmatch(path.name):
                with (path / _LOCK_NAME).open("ab") as lock:
                    _lock_file(lock, blocking=False)
                    shutil.rmtree(path)


def _lock_file(file: IO[bytes], *, blocking: bool) -> None:
    """Take an exclusive lock, or raise an `OSError` if it is held or the system has no such locks."""
    if sys.platform == "win32":
        raise OSError("flock is not available")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_prefix(path: Path, longer_path: Path) -> bool:
    with path.open("rb") as file, longer_path.open("rb") as longer_file:
        while block := file.read(_BLOCK_BYTES):
            if block != longer_file.read(len(block)):
                return False
    return True


def escape_csv_text(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text`. `unescape_csv_text` is the inverse."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def unescape_csv_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell
