"""Opening files that may be gzipped, and replacing files atomically."""

import errno
import gzip
import io
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias, cast

from genome3d.io._signals import unwind_on_termination

PathLike: TypeAlias = str | os.PathLike[str]

# The leading bytes of a .npy file and of a zip archive such as .npz.
NUMPY_SIGNATURES = (b"\x93NUMPY", b"PK\x03\x04")
# The leading bytes of a .mtx file.
MATRIX_MARKET_SIGNATURE = b"%%Matrix"
# The leading bytes of a gzip stream.
_GZIP_SIGNATURE = b"\x1f\x8b"
# The number of leading bytes that identify a format.
_SIGNATURE_LENGTH = 8
# The prefix of the temporary directory that `atomic_path` creates next to its target.
_TEMPORARY_PREFIX = ".genome3d-"
# The default level of the gzip command. Python's default, 9, is much slower.
_COMPRESSION_LEVEL = 6


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file for binary reading, decompressing it if it is gzipped."""
    if is_gzipped(path):
        return cast(IO[bytes], gzip.open(path))
    return path.open("rb")


def open_text(path: Path) -> IO[str]:
    """Open a UTF-8 file that may be gzipped or start with a byte order mark."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig")


def read_signature(path: Path) -> bytes:
    """Return the leading bytes of the decompressed content."""
    with open_bytes(path) as file:
        return file.read(_SIGNATURE_LENGTH)


def get_extension(path: Path) -> str:
    """Return the lower-case extension, ignoring a trailing ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def decompress_to_path(path: Path) -> Iterator[Path]:
    """Yield the path of a seekable file: `path`, or a temporary copy if it is gzipped."""
    if not is_gzipped(path):
        yield path
        return
    with unwind_on_termination(), tempfile.TemporaryDirectory() as directory:
        decompressed_path = Path(directory, path.stem)
        with (
            _annotate_write_errors(decompressed_path),
            open_bytes(path) as source,
            decompressed_path.open("wb") as target,
        ):
            shutil.copyfileobj(source, target)
        yield decompressed_path


@contextmanager
def annotate_read_errors(path: PathLike) -> Iterator[Path]:
    """Yield the expanded `path`, and raise content errors as ValueErrors that start with it."""
    source = Path(path).expanduser()
    if source.exists() and not (source.is_file() or source.is_dir()):
        raise ValueError(f"{path} is a pipe or a device. Save its content to a file first.")
    try:
        yield source
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is neither UTF-8 text nor a binary format that genome3d reads. "
            "If it is text, save it as UTF-8."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged or truncated: {error}") from error
    except ValueError as error:
        error.args = (f"{path}: {str(error).strip()}",)
        raise


@contextmanager
def _annotate_write_errors(path: PathLike) -> Iterator[None]:
    """Name `path` in an OSError that names no file, as on a full disk, or a temporary one."""
    try:
        yield
    except OSError as error:
        names_other_file = error.filename and _TEMPORARY_PREFIX not in str(error.filename)
        if names_other_file or isinstance(error, gzip.BadGzipFile):
            raise
        reason = os.strerror(error.errno) if error.errno else f"The file was truncated ({error})"
        raise OSError(error.errno, reason, str(path)) from error


def check_writable(path: PathLike, extensions: Collection[str] | None = None) -> Path:
    """Check that a file can be created or replaced, without changing it.

    Parameters
    ----------
    path : path
        The output file.
    extensions : collection of str, optional
        The accepted extensions, in lower case and with their dot, such as ``[".tsv"]``. A
        trailing ``.gz`` of `path` is ignored. By default any extension is accepted.

    Returns
    -------
    pathlib.Path
        `path`, with ``~`` expanded.

    Raises
    ------
    ValueError
        If the extension is not in `extensions`.
    OSError
        If `path` is a directory or read-only, or its directory is missing or read-only.
    """
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a directory, not a file name", str(path))
    if extensions is not None and get_extension(target) not in extensions:
        raise ValueError(f"{path}: the name must end in one of {', '.join(extensions)}.")
    directory = target.resolve().parent
    if not directory.is_dir():
        reason = f"The directory {directory} does not exist"
        raise FileNotFoundError(errno.ENOENT, reason, str(path))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "This file may not be replaced", str(path))
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        reason = f"Its directory is not writable ({error.strerror})"
        raise OSError(error.errno, reason, str(path)) from error
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Write a file atomically: `path` is replaced only if the ``with`` block raises no exception.

    Parameters
    ----------
    path : path
        The output file. If it ends in ``.gz``, the content is gzipped after the block.

    Yields
    ------
    pathlib.Path
        The temporary path to write to. It has the extension of `path`, without ``.gz``.
    """
    expanded_path = check_writable(path)
    target = expanded_path.resolve()
    with (
        unwind_on_termination(),
        _annotate_write_errors(path),
        tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=target.parent) as directory,
    ):
        temporary_path = Path(directory, f"temporary{get_extension(expanded_path)}")
        yield temporary_path
        if expanded_path.suffix.lower() == ".gz":
            compressed_path = Path(directory, target.name)
            _compress_file(temporary_path, compressed_path)
            temporary_path = compressed_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def _compress_file(source_path: Path, target_path: Path) -> None:
    """Gzip a file reproducibly, without a timestamp."""
    with (
        source_path.open("rb") as source,
        gzip.GzipFile(target_path, "wb", compresslevel=_COMPRESSION_LEVEL, mtime=0) as target,
    ):
        shutil.copyfileobj(source, target)
