"""A real S3 server, SeaweedFS, for tests and benchmarks.

`server.py ADDRESS FOLDER [DATA...]` starts one, uploads the folders of data, and prints the variables that reach it.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import boto3
from botocore.config import Config

KEY, SECRET, BUCKET = "AKIAMARLINTESTKEY", "marlin/test+secret-7f3a9c", "data"
ADMINISTRATOR = "AKIAMARLINTESTADMIN"
WEED = shutil.which("weed", path=f"{Path(__file__).parents[2] / 'target/tools/bin'}:{os.environ['PATH']}")
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def variables(endpoint):
    """With an endpoint and keys, no client looks for a metadata service."""
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}
    return keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}


def client(endpoint):
    config = Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required", proxies={})
    keys = {"aws_access_key_id": ADMINISTRATOR, "aws_secret_access_key": SECRET}
    return boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", config=config, **keys)


def start(folder, address="127.0.0.1"):
    """Gives the process and its endpoint, once the bucket takes objects."""
    with ExitStack() as held:
        ports = {name: held.enter_context(socket.create_server((address, 0))).getsockname()[1] for name in PORTS}
    # For an administrator, SeaweedFS makes any bucket that is missing.
    rights = {KEY: ["Read", "Write", "List"], ADMINISTRATOR: ["Admin"]}
    users = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in rights.items()
    ]
    Path(folder, "s3.json").write_text(json.dumps({"identities": users}))
    command = [WEED, "server", "-s3", "-s3.config=s3.json", "-dir=.", f"-ip={address}", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket", "-volume.max=99"]
    command += ["-master.volumeSizeLimitMB=1000", *(f"-{name}={port}" for name, port in ports.items())]
    with Path(folder, "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    endpoint, deadline = f"http://{address}:{ports['s3.port']}", time.monotonic() + 90
    s3 = client(endpoint)
    for step in (s3.create_bucket, lambda **bucket: s3.put_object(**bucket, Key="ready", Body=b"1" * 9999)):
        while True:
            try:
                step(Bucket=BUCKET)
                break
            except Exception:
                if time.monotonic() > deadline or process.poll() is not None:
                    process.kill()
                    raise
                time.sleep(0.2)
    return process, endpoint


def upload(endpoint, folder, prefix):
    s3 = client(endpoint)
    for path in sorted(path for path in Path(folder).rglob("*") if path.is_file()):
        s3.put_object(Bucket=BUCKET, Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes())


def download(endpoint, folder, prefix):
    s3 = client(endpoint)
    for found in s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/")["Contents"]:
        Path(folder, Path(found["Key"]).name).write_bytes(s3.get_object(Bucket=BUCKET, Key=found["Key"])["Body"].read())


if __name__ == "__main__":
    endpoint = start(sys.argv[2], sys.argv[1])[1]
    for folder in sys.argv[3:]:
        upload(endpoint, folder, Path(folder).name)
    print(" ".join(f"{name}={value}" for name, value in variables(endpoint).items()))
