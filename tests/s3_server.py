"""A real S3 server (moto's) in its own process on loopback. The `s3` fixture gives a test an empty bucket in it."""

import os
import subprocess
import sys
import uuid
from dataclasses import dataclass

import pytest
from pyarrow import fs

# Stopping closes the port but keeps the process, so that the objects outlive the outage as they do in S3.
SERVE = """
import sys
from moto.server import ThreadedMotoServer

port = 0
for command in sys.stdin:
    if command.strip() == "start":
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        port = server.get_host_and_port()[1]
    else:
        server.stop()
    print(port, flush=True)
"""
CLIENT_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "127.0.0.1",
}


class S3Server:
    def __init__(self, process):
        self.process, self.running, self.endpoint = process, False, None

    def start(self):
        if not self.running:
            self.endpoint, self.running = f"http://127.0.0.1:{self._send('start')}", True

    def stop(self):
        self._send("stop")
        self.running = False

    def _send(self, command):
        print(command, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@dataclass
class Bucket:
    url: str  # s3://<name>
    filesystem: fs.S3FileSystem
    server: S3Server


@pytest.fixture(scope="session")
def s3_server():
    with subprocess.Popen(
        [sys.executable, "-c", SERVE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | CLIENT_ENVIRONMENT,
    ) as process:
        yield S3Server(process)
        process.kill()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty bucket, with the AWS variables set for this process and its children."""
    s3_server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (CLIENT_ENVIRONMENT | {"AWS_ENDPOINT_URL": s3_server.endpoint}).items():
        monkeypatch.setenv(name, value)
    filesystem = fs.S3FileSystem(endpoint_override=s3_server.endpoint, region="us-east-1", allow_bucket_creation=True)
    name = f"test-{uuid.uuid4().hex}"
    filesystem.create_dir(name)
    return Bucket(f"s3://{name}", filesystem, s3_server)


@pytest.fixture(params=["local", "s3"])
def storage(request, tmp_path):
    """An empty place to write to: once a local folder, once a bucket."""
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("s3").url
