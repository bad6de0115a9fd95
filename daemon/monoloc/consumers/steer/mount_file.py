"""Stores the result of `--align`: on stdout, or in the `[mount]` table of the config file."""

import os
import sys
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Item, Table

from monoloc.config.loader import read_settings
from monoloc.consumers.steer.settings import Mount, Settings
from monoloc.errors import InputError
from monoloc.output import OutputFile, prepare_output
from monoloc.terminal import console


@dataclass(frozen=True)
class MountWriter:
    fixed_mount: Mount  # the keys that are set in it are not fitted
    output: OutputFile | None  # None for stdout

    def write_mount(self, mount: Mount) -> None:
        table = "\n".join(["", "[mount]", *(f"{key} = {value:z.2f}" for key, value in mount)])
        if self.output is None:
            print(table)
            return
        console.print(table)  # first, so that a failed write does not lose the result
        document = _read_document(self.output.path)
        mount_table = document.setdefault(_find_key(document, "mount"), tomlkit.table())
        trailing_items = _pop_trailing_comments(mount_table)
        for key, value in mount:
            is_fixed = key in self.fixed_mount.model_fields_set
            mount_table[_find_key(mount_table, key)] = value if is_fixed else round(value, 2) or 0.0
        for item in trailing_items:
            mount_table.add(item)
        self.output.write_text(document.as_string())
        console.print(f"Saved in {self.output.path}.")


def prepare_mount_writer(
    config_file: Path | None, overrides: Sequence[str], *, force: bool
) -> MountWriter:
    """Decide, before the alignment starts, which keys are fitted and where the result goes.

    A complete table is an earlier alignment, which only `force` replaces. The keys of a partial
    one are measurements, and are kept.
    """
    mount_overrides = [
        override for override in overrides if override.strip().lower().startswith("mount.")
    ]
    other_overrides = [override for override in overrides if override not in mount_overrides]
    is_aligned = _is_complete(read_settings(Settings, config_file, other_overrides).mount)
    if is_aligned and not force:
        raise InputError(f"{config_file} has a complete [mount]: replace it with --force")
    sources = (None, mount_overrides) if is_aligned else (config_file, overrides)
    fixed_mount = read_settings(Settings, *sources).mount
    if _is_complete(fixed_mount):
        raise InputError("every key of [mount] is given: omit those that --align should find")
    if config_file and (force or _would_duplicate_table(config_file)):
        return MountWriter(fixed_mount, prepare_output(config_file, force=True))
    return MountWriter(fixed_mount, None)


def _is_complete(mount: Mount) -> bool:
    return mount.model_fields_set == Mount.model_fields.keys()


def _would_duplicate_table(config_file: Path) -> bool:
    """Whether stdout is appended to `config_file`, and that already has a `[mount]` table."""
    if not os.path.samestat(os.fstat(sys.stdout.fileno()), config_file.stat()):
        return False
    document = _read_document(config_file)
    return _find_key(document, "mount") in document


def _read_document(path: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except (TOMLKitError, UnicodeDecodeError) as error:
        raise InputError(f"cannot update {path}: {error}") from None


def _pop_trailing_comments(table: object) -> list[Item]:
    """Remove the comments and blank lines after the last key: they belong to the next table."""
    items: list[Item] = []
    while isinstance(table, Table) and table.value.body and table.value.body[-1][0] is None:
        items.insert(0, table.value.body.pop()[1])
    return items


def _find_key(table: MutableMapping[str, Any], key: str) -> str:
    """Return `key` as it is written in `table`: settings may be in any case, and use hyphens."""
    return next(
        (written_key for written_key in table if written_key.lower().replace("-", "_") == key), key
    )
