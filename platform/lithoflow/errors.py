"""The exceptions that lithoflow reports as one message instead of a traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

_MAX_LISTED_REASONS = 5


class LithoflowError(Exception):
    """An operation failed. The message gives the cause and the fix."""


class InputError(LithoflowError, ValueError):
    """A file, setting or name that the user gave is invalid."""


class UnknownModelError(InputError):
    """The registry has no model, version or alias with this name."""


class TooLargeError(InputError):
    """An input exceeds a documented limit or the available memory."""


class NotConvergedError(LithoflowError):
    """An iteration did not reach its tolerance."""


def check_choice(name: str, value: object, literal_type: object) -> None:
    """Raise an InputError unless ``value`` is one of the values of a ``Literal`` type."""
    choices = get_args(literal_type)
    if value not in choices:
        raise InputError(f"{name} is one of {', '.join(choices)}, not {value!r}.")


def check_bad_fraction(reasons: Sequence[str], sample_count: int, max_fraction: float) -> None:
    """Raise an InputError if more than ``max_fraction`` of the samples are invalid.

    Args:
        reasons: The error message of each invalid sample.
        sample_count: The number of samples, valid or not.
        max_fraction: The recipe's ``max_bad_share``.
    """
    if len(reasons) / sample_count <= max_fraction:
        return
    if max_fraction == 0:
        raise InputError(reasons[0])
    summary = (
        f"{len(reasons)} of {sample_count} samples are bad, more than "
        f"max_bad_share={max_fraction:g}."
    )
    raise InputError("\n".join([*reasons[:_MAX_LISTED_REASONS], summary]))


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Prefix the message of any LithoflowError with a file name or another subject."""
    try:
        yield
    except LithoflowError as error:
        raise type(error)(f"{subject}: {error}") from None


@contextmanager
def translate_decode_errors() -> Iterator[None]:
    """Convert any exception of a file decoder to an InputError."""
    try:
        yield
    except LithoflowError:
        raise
    except Exception as error:  # Decoders raise arbitrary types for a corrupt file.
        raise InputError(
            f"cannot be read, and may be truncated or damaged ({error}). Copy or export it again."
        ) from None
