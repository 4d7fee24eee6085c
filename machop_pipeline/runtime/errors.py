"""Errors that users can act on."""

import errno
import os
import re


class InputError(Exception):
    """Bad input. The message is one line that names the place, the cause and the remedy."""

    def __str__(self) -> str:
        return visible(super().__str__())


def visible(text: str) -> str:
    """With control characters spelled out, so that no file's content can steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def lack_of_room(error: BaseException) -> str | None:
    """The system's words for a full disk, which each library wraps in an error of its own."""
    causes = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return next((cause for cause in causes if cause in str(error)), None)
