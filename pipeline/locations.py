"""Local paths and s3:// URLs, as pyarrow file systems."""

import os

from pyarrow import fs


def is_url(location: str) -> bool:
    return "://" in location


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a location, and its path there."""
    if is_url(location):
        filesystem, path = fs.FileSystem.from_uri(location)
        return filesystem, path
    return fs.LocalFileSystem(), os.path.abspath(location)


def redact(location: str) -> str:
    """The location without any credentials, fit to store or log."""
    scheme, separator, rest = location.partition("://")
    return scheme + separator + rest.rpartition("@")[2]
