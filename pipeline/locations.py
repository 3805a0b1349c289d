"""Local paths and s3:// URLs, as pyarrow file systems."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from pipeline.errors import ConfigError

if TYPE_CHECKING:
    from pyarrow import fs

# Not urlsplit: secret keys hold "/", object names hold "@" and "#", and "?" is a wildcard unless options follow.
_URL = re.compile(
    r"(?P<scheme>.*?)://(?P<credentials>(?:[^/:@]*:[^@]*@)?(?:[^/]*@)?)(?P<path>.*?)(?P<options>\?[\w-]+=.*)?",
    re.DOTALL,
)
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
CONNECT_SECONDS = 5
SILENCE_SECONDS = 10
ATTEMPTS = 3


def is_url(location: str) -> bool:
    return "://" in location


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a location, and its path there.

    Send other processes the location, not the file system: pickling drops the limit on retries.
    """
    from pyarrow import fs

    url = _URL.fullmatch(location)
    if url is None:
        return fs.LocalFileSystem(), os.path.abspath(location)
    path = url["path"].rstrip("/")
    if url["scheme"].lower() != "s3" or not path or "" in path.split("/"):
        raise ConfigError(f"{redact(location)} is neither a local path nor a URL like s3://bucket/folder.")
    if url["options"]:
        raise ConfigError(f"{redact(location)} takes no ?options. Set AWS_ENDPOINT_URL or AWS_REGION instead.")
    endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL") or None
    region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or None
    return _connect(path.partition("/")[0], url["credentials"].removesuffix("@"), endpoint, region), path


def redact(location: str) -> str:
    """The location without any credentials, fit to store or log."""
    url = _URL.fullmatch(location)
    return f"{url['scheme']}://{url['path']}" if url else location


def without_credentials(text: str) -> str:
    """Free text with the `user:password@` of every URL in it removed. Unlike in a location, a space ends a URL."""
    return re.sub(r"(?<=://)[^\s/:@]*+(:((?!://)\S)*)?@", "", text)


@cache
def _connect(bucket: str, credentials: str, endpoint: str | None, region: str | None) -> fs.FileSystem:
    from pyarrow import fs

    access_key, _, secret_key = credentials.partition(":")
    return fs.S3FileSystem(
        **({"access_key": unquote(access_key), "secret_key": unquote(secret_key)} if credentials else {}),
        endpoint_override=endpoint,
        region=region if region or endpoint else fs.resolve_s3_region(bucket),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENCE_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=ATTEMPTS),
        allow_delayed_open=True,  # a small file is then one request, not a multipart upload
    )


def split_extension(key: str) -> tuple[str, str]:
    """Into the stem and the format's extension, without any compression's."""
    stem, extension = os.path.splitext(key)
    return os.path.splitext(stem) if extension.lower() in COMPRESSIONS else (stem, extension)
