"""Translation of infrastructure failures into one message that names the cause and the fix."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from lithoflow.errors import LithoflowError

# Ray, pyarrow, SQLAlchemy and MLflow wrap the original exception, so only its text can be matched.
# In a message, {0} is the matched text and {1} its first group.
_MESSAGES_BY_PATTERN = {
    "No space left on device|disk is full|quota exceeded": (
        "The disk is full. Free space in LITHOFLOW_HOME and LITHOFLOW_STORAGE: `lithoflow clean` "
        "lists the files that can be deleted."
    ),
    r"API request to \S+ failed with (timeout )?exception": (
        "The MLflow tracking server has not responded for several minutes. Restart it."
    ),
    "OutOfMemoryError": (
        "A worker ran out of memory. Add memory, or reduce the sample size or the batch size."
    ),
    "WorkerCrashedError|ActorDiedError": "A worker crashed repeatedly. Ray's logs give the cause.",
    r"Incomplete copy of \S+ at \S+": "{0}. Check the storage, and retry.",
    r"AWS Error (\w+)": "The storage failed with {1}. Check its address and the credentials.",
}


@contextmanager
def translate_infrastructure_errors() -> Iterator[None]:
    """Replace a failure that the user can fix, such as a full disk, with a ``LithoflowError``."""
    try:
        yield
    except LithoflowError:
        raise
    except Exception as error:
        error_text = _format_exception_chain(error)
        for pattern, message in _MESSAGES_BY_PATTERN.items():
            if match := re.search(pattern, error_text):
                raise LithoflowError(message.format(match[0], *match.groups())) from error
        raise


def _format_exception_chain(error: BaseException) -> str:
    """Concatenate the types and messages of an exception and of its chain of contexts."""
    chain = [error]
    while chain[-1].__context__ is not None and chain[-1].__context__ not in chain:
        chain.append(chain[-1].__context__)
    return "".join("".join(traceback.format_exception_only(exception)) for exception in chain)
