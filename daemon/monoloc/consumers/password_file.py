"""Reads the file of `--password-file`."""

from pathlib import Path

from monoloc.errors import InputError

MAX_PASSWORD_BYTES = 65535  # the limit of MQTT


def read_password(path: Path) -> str:
    """Return the first line of `path`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            password = file.readline(MAX_PASSWORD_BYTES + 1).removesuffix("\n")
    except OSError as error:
        raise InputError(f"cannot read --password-file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"--password-file {path} is not UTF-8 text") from None
    if len(password.encode()) > MAX_PASSWORD_BYTES:
        raise InputError(f"--password-file {path}: line 1 is over {MAX_PASSWORD_BYTES} bytes")
    return password
