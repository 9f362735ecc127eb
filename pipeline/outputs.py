"""Checks where a command is to write, before it does any work."""

import os
from pathlib import Path

from histoline.imaging.errors import InputError
from histoline.imaging.files import IMAGE_SUFFIXES


def prepare_table(option: str, file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{option} takes a file, and {file} is a folder")
    if file.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{option} takes the table to write, and {file} is an image's name")
    prepare_folder(file.parent)


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}: Permission denied")
