"""Formatting of errors and warnings for the command line."""

import re
import warnings
from concurrent.futures import BrokenExecutor
from typing import cast

import click

# The library's parameters whose flags have another name.
_FLAG_BY_PARAMETER = {
    "n_init": "starts",
    "n_threads": "threads",
    "n_jobs": "jobs",
    "random_state": "seed",
}
# The extra that installs each optional dependency.
_EXTRA_BY_PACKAGE = {
    "matplotlib": "plot",
    "cyipopt": "ipopt",
    "dask": "dask",
    "pybigtools": "bigwig",
}
# Matches `name` and `name=value` in the library's messages.
_PARAMETER_PATTERN = re.compile(r"`(\w+)(?:=([^`]+))?`")


class ErrorReportingGroup(click.Group):
    """A command group that prints warnings and user errors as one line each."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Keep the order of registration, which is the order of use."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click exits silently, as `genome3d info | head` requires.
            except (ValueError, OSError, MemoryError, ImportError, BrokenExecutor) as error:
                raise click.ClickException(format_error(error)) from error


def format_error(error: Exception) -> str:
    """Return a one-line message for an exception."""
    return format_message(_describe_error(error))


def format_message(message: str) -> str:
    """Join a message into one line, and replace the library's `parameters` by their flags."""
    group = cast(click.Group, click.get_current_context().find_root().command)
    flags = {
        flag
        for command in group.commands.values()
        for parameter in command.params
        for flag in parameter.opts
    }

    def replace_parameter(match: re.Match[str]) -> str:
        flag = "--" + _FLAG_BY_PARAMETER.get(match[1], match[1]).replace("_", "-")
        value = (match[2] or "").strip("\"'")
        return f"{flag} {value}".strip() if flag in flags else match[0]

    return " ".join(_PARAMETER_PATTERN.sub(replace_parameter, message).split())


def _describe_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory. Try a coarser --resolution or a --region. {error}"
    if isinstance(error, BrokenExecutor):
        return "A worker was killed, most often for lack of memory. Try fewer --jobs."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ImportError):
        package = str(error.name).partition(".")[0]
        if package in _EXTRA_BY_PACKAGE:
            extra = _EXTRA_BY_PACKAGE[package]
            return f"This requires {package}. Install it with: pip install 'genome3d[{extra}]'"
    return str(error)


def _show_warning(message: Warning | str, *_args: object, **_kwargs: object) -> None:
    click.echo(f"Warning: {format_message(str(message))}", err=True)
