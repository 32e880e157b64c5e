"""`s3://` paths, against a real server on loopback."""

import io
import itertools
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
import server
from proxy import proxy_to
from server import BUCKET, KEY, SECRET

MARLINC = [os.environ.get("MARLINC", Path(__file__).parents[2] / "target/release/marlinc")]
WITH_RAY = [sys.executable, "-m", "marlin"]
BUSY = (503, "<Error><Code>SlowDown</Code></Error>")
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    if not server.WEED:
        pytest.skip("SeaweedFS is not installed")
    process, endpoint = server.start(tmp_path_factory.mktemp("server"))
    yield endpoint
    process.kill()
    process.wait()


class Place:
    """A folder of a test's own in the bucket, for which `@` stands in scripts and options."""

    def __init__(self, endpoint, proxy):
        self.endpoint, self.proxy, self.s3, self.prefix = endpoint, proxy, server.client(endpoint), secrets.token_hex(4)
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def put(self, name, body):
        self.s3.put_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}", Body=body)

    def get(self, name):
        return self.s3.get_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")["Body"].read()

    def names(self):
        found = self.s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{self.prefix}/").get("Contents", [])
        return [each["Key"].partition("/")[2] for each in found if not each["Key"].endswith("/")]

    def uploads(self):
        return [
            each
            for each in self.s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
            if self.prefix in each["Key"]
        ]

    def by_arrow(self, name):
        keys = {"access_key": KEY, "secret_key": SECRET, "region": "us-east-1"}
        files = pyarrow.fs.S3FileSystem(endpoint_override=self.endpoint, **keys)
        return pq.read_table(f"{BUCKET}/{self.prefix}/{name}", filesystem=files).to_pandas().to_numpy()

    def start(self, source, *options, command=MARLINC, direct=False, **variables):
        words = [word.replace("@", self.url) for word in (source, *options)]
        environment = os.environ | server.variables(self.endpoint if direct else self.proxy.endpoint) | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, "run", "-e", *words], env=environment, **pipes)

    def run(self, *arguments, **options):
        out, err = (process := self.start(*arguments, **options)).communicate(timeout=200)
        assert (process.returncode, err) == (0, "")
        return out.strip()

    def refusal(self, *arguments, **options):
        err = (process := self.start(*arguments, **options)).communicate(timeout=60)[1]
        assert process.returncode == 1 and SECRET not in err and KEY not in err, err
        return " ".join(err.replace("│", "").split())


@pytest.fixture
def place(endpoint):
    with proxy_to(endpoint) as proxy:
        yield Place(endpoint, proxy)


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def parquet(array, **options):
    return pd.DataFrame(array).add_prefix("x").to_parquet(**options)


@pytest.mark.parametrize("options", [[], ["--split", "3"]])
def test_every_format_goes_there_and_back(place, options):
    endings = ["csv", "tsv.gz", "mtx", "npy", "npy.gz", "npz", "parquet", "parquet/", "csv/", "npy/", "rows"]
    lines = [
        f'write("@/{n}.{ending}", X)\nassert(all(read("@/{n}.{ending}") == X))' for n, ending in enumerate(endings)
    ]
    place.put("edges/a.csv", b"from,to\nann,bob\n")
    place.put("edges/b.csv", b"from,to\nbob,cy\n")
    place.put("rows.svm", b"1 1:2 3:4\n-1 2:5\n")
    rest = """
        write("@/w.safetensors", (a = X, b = X.t))
        plot("@/chart.svg", X[..9, 0])
        val (A, y) = read_libsvm("@/*.svm")
        print(names("@/w.safetensors"), all(read("@/w.safetensors", name = "b") == X.t), sum(A), sum(y))
        print(edge_count(read_graph("@/edges")), read_characters("@/rows.svm").rows, levels("@/edges", "to"))"""
    printed = place.run("val X = randn(3000, 7)\n" + "\n".join(lines) + rest, *options)
    assert printed.replace('"', "") == "[a, b] true 11.0 0.0\n2 17 [bob, cy]"
    assert np.array_equal(place.by_arrow("7.parquet"), np.load(io.BytesIO(place.get("3.npy"))))
    assert b"<svg" in place.get("chart.svg") and not place.uploads()


def test_a_listing_goes_past_a_thousand_keys_in_the_order_of_their_numbers(place):
    for number in range(1100):
        place.put(f"parts/part.{number}.csv", f"{number},1\n".encode())
    place.put("parts/_SUCCESS", b"")
    source = 'print(all(read("@/parts")[.., 0] == arange(0, 1100)), read("@/parts/part.?7.csv").rows)'
    assert place.run(source, direct=True) == place.run(source, "--split", "4", direct=True) == "true 9"


def test_partition_folders_give_columns_and_folder_markers_give_nothing(place):
    for year in (2023, 2024):
        place.put(f"sales/year={year}/", b"")
        place.put(f"sales/year={year}/0.parquet", parquet(np.ones((2, 1))))
    assert place.run('print(sum(read("@/sales/")), sum(read("@/sales/year=*/*.parquet")))') == "8098.0 8098.0"


@pytest.mark.parametrize("name", ["a b", "a+b", "100%", "a%20b", "a&b=c", "größe 表", "a#b?c", "a[1]", "a*b", "a~'(b)"])
def test_keys_are_taken_as_they_are(place, name):
    place.put(f"{name}/{name}.csv", b"1,2\n")
    source = f'write("@/{name}/{name}.npy", read("@/{name}/{name}.csv"))\nprint(sum(read("@/{name}")))'
    assert place.run(source) == "6.0"
    assert sorted(place.names()) == [f"{name}/{name}.csv", f"{name}/{name}.npy"]


def test_parquet_fetches_only_the_columns_that_are_asked_for(place):
    X = RANDOM.random((200_000, 10))
    place.put("X.parquet", body := parquet(X, row_group_size=50_000))
    for options in ([], ["--split", "2"]):
        place.proxy.requests.clear()
        assert float(place.run('print(sum(read("@/X.parquet", columns = "x3")))', *options)) == pytest.approx(
            X[:, 3].sum()
        )
        assert sum(request.got for request in place.proxy.requests) < 0.15 * len(body)


@pytest.mark.parametrize("ending", ["npy", "parquet"])
def test_a_large_object_goes_in_parts_and_streams_within_a_budget(place, ending):
    total = place.run(f'val X = rand(1_500_000, 20)\nwrite("@/X.{ending}", X)\nprint(sum(X))')
    sizes = [request.sent for request in place.proxy.requests if "partNumber" in request.path]
    assert len(sizes) > 20 and sorted(sizes)[1] >= 5 << 20
    process = place.start(f'val X = read("@/X.{ending}")\nprint(sum(X))', "--memory", "64MB", direct=True)
    assert float(process.stdout.read()) == pytest.approx(float(total), rel=1e-12), process.stderr.read()
    assert process.wait() == 0


def test_busy_servers_and_broken_connections_are_outlasted(place):
    turns, seen = itertools.cycle([BUSY, "drop", "cut short", "lose the answer", (500, "")]), set()

    def mishap(request):
        kind = (request.method, request.path, request.headers.get("Range", "").partition("-")[2])
        return None if kind in seen else seen.add(kind) or next(turns)

    source = """val X = rand(200_000, 8)
        write("@/X.npy", X)
        write("@/Y.parquet/", X)
        write("@/Y.parquet/", X + 1)
        print(all(read("@/X.npy") == X), all(read("@/Y.parquet") == X + 1))"""
    place.proxy.mishap = mishap
    for _ in range(6):
        seen.clear()
        next(turns)
        assert place.run(source, "--split", "2") == "true true"


def test_an_object_that_changes_during_a_run_is_an_error(place):
    place.put("X.npy", npy(np.ones((3_000_000, 1))))

    def replace(request):
        if request.headers.get("If-Match") and not request.headers["Range"].startswith("bytes=0-"):
            place.put("X.npy", npy(np.zeros((3_000_000, 1))))

    place.proxy.mishap = replace
    assert "X.npy: the object has changed" in place.refusal('print(sum(read("@/X.npy")))')


def test_a_script_may_replace_what_it_streams(place):
    place.put("X.npy", npy(np.ones((1_000_000, 10))))
    source = 'val X = read("@/X.npy")\nwrite("@/X.npy", X + 1)\nassert(now() > 0)\nprint(sum(X), sum(read("@/X.npy")))'
    assert place.run(source, "--memory", "64MB") == "10000000.0 20000000.0"
    assert place.names() == ["X.npy"]


@pytest.mark.parametrize("has_old", [False, True])
def test_a_write_that_is_killed_at_any_request_leaves_the_old_folder_or_the_new(place, has_old):
    outcomes = set()
    for last in itertools.count(1):
        folder, count = f"{last}.parquet", itertools.count(1)
        place.proxy.mishap = lambda request: None
        if has_old:
            place.run(f'write("@/{folder}/", ones(8, 1))', "--split", "2")
        process = place.start(f'write("@/{folder}/", 2 * ones(9, 1))', "--split", "3")
        place.proxy.mishap = lambda request, process=process, count=count, last=last: (
            next(count) == last and process.kill()
        )
        if process.wait(60) == 0:
            break
        reader = place.start(f'print(sum(read("@/{folder}")))', direct=True)
        out, err = reader.communicate()
        outcomes.add(out.strip() or "nothing" * ("no files are there" in err or "no such object" in err))
        if has_old and not any(
            request.method == "POST" and "uploadId" in request.path for request in place.proxy.requests[-last:]
        ):
            assert place.by_arrow(folder).sum() == 8
        place.run(f'write("@/{folder}/", 3 * ones(4, 1))', direct=True)
        assert place.by_arrow(folder).sum() == 12
    assert outcomes == {"8.0" if has_old else "nothing", "18.0"}


@pytest.mark.parametrize("target", ["X.npy", "X.npy/"])
@pytest.mark.parametrize("how", ["refused", "interrupted"])
def test_a_write_that_fails_leaves_the_old_data_and_no_upload(place, target, how):
    place.run(f'write("@/{target}", ones(3, 1))')
    before, process = place.names(), place.start(f'write("@/{target}", rand(4_000_000, 1))')

    def mishap(request):
        if "partNumber=2" in request.path:
            return (
                (400, "<Error><Code>EntityTooLarge</Code></Error>")
                if how == "refused"
                else process.send_signal(signal.SIGINT) or time.sleep(1)
            )

    place.proxy.mishap = mishap
    assert process.wait(60) == (1 if how == "refused" else 130)
    assert place.names() == before and not place.uploads()
    assert place.run('print(sum(read("@/X.npy")))') == "3.0"


def test_of_two_writers_of_a_folder_the_slower_is_refused(place):
    place.run('write("@/X/", ones(3, 1))')
    rival = threading.Lock()

    def overtake(request):
        if "partNumber" in request.path and rival.acquire(False):
            place.run('write("@/X/", ones(5, 1))', direct=True)

    place.proxy.mishap = overtake
    assert "another run has written the folder" in place.refusal('write("@/X/", ones(4, 1))')
    assert place.run('print(sum(read("@/X")))') == "5.0" and len(place.names()) == 2


def test_other_objects_in_a_folder_are_not_lost_and_missing_parts_are_noticed(place):
    place.run('write("@/X/", ones(4, 1))', "--split", "2")
    place.put("X/part-000000000000000-backup.npy", npy(np.ones(1)))
    assert "backup.npy, which would be lost" in place.refusal('write("@/X/", ones(3, 1))').replace("- ", "-")
    place.put("Y.csv", b"1")
    assert "would hide the folder" in place.refusal('write("@/Y.csv/", ones(3, 1))')
    place.s3.delete_object(Bucket=BUCKET, Key=f"{place.prefix}/{next(name for name in place.names() if '02-' in name)}")
    assert "names 2 parts, but 1 of them" in place.refusal('print(read("@/X"))')


@pytest.mark.parametrize("call", ['print(read("{}/X.npy"))', 'write("{}/X.npy", [1])', 'write("{}/X/", [1])'])
def test_each_cause_is_named_and_no_secret_is_shown(place, call):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        down = f"127.0.0.1:{closed.getsockname()[1]}"
    # SeaweedFS denies a write to a missing bucket, where Amazon says that it is missing.
    assert ("name of the bucket" if "[1])" in call and "/X/" not in call else "no bucket `absent`") in place.refusal(
        call.format("s3://absent")
    )
    assert "the name of a bucket" in place.refusal(call.format("s3://"))
    assert "cannot use a key with" in place.refusal(call.format("@//a"))
    call = call.format("@")
    assert "refuses the credentials" in place.refusal(call, AWS_SECRET_ACCESS_KEY=SECRET + "x")
    assert "refuses the credentials" in place.refusal(call, AWS_ACCESS_KEY_ID=KEY + "X")
    assert f"cannot reach the server http://{down}" in place.refusal(call, AWS_ENDPOINT_URL=f"http://me:{KEY}@{down}")
    place.proxy.mishap = lambda request: (
        403,
        f"<Error><Code>AccessDenied</Code><Request>{KEY} {SECRET}</Request></Error>",
    )
    assert "denies access (AccessDenied)" in place.refusal(call, AWS_SESSION_TOKEN=SECRET)


def test_a_missing_object_and_a_server_that_stays_busy_are_named(place):
    assert "no such object" in place.refusal('print(read("@/X.npy"))')
    place.proxy.mishap = lambda request: BUSY
    assert "keeps failing" in place.refusal('print(read("@/X.npy"))')


COUNTING = """val X = rand(600, 300) + read("@/step.csv")
    var w = ones(300, 1)
    for step in 0..60 { w = X.t * (X * w); w /= norm(w); if step == 30 { print("halfway") } }
    write("@/step.csv", [sum(w)])
    print(read("@/step.csv"))"""


def test_a_checkpoint_there_resumes_holds_no_secret_and_is_cleared(place, tmp_path):
    options = ["--split", "2", "--checkpoint", "@/saved", "--checkpoint-every", "0"]
    place.put("step.csv", b"1\n")
    undisturbed = place.run(COUNTING, "--split", "2")
    place.put("step.csv", b"1\n")
    with place.start(COUNTING, *options) as process:
        process.stdout.readline()
        process.kill()
    manifest = place.get("saved/marlin.state")
    assert json.loads(manifest)["format"] == 2 and KEY.encode() not in manifest and SECRET.encode() not in manifest
    export = [*MARLINC, "checkpoint", "export", f"{place.url}/saved", "-o", f"{place.url}/values"]
    subprocess.run(export, env=os.environ | server.variables(place.endpoint), check=True, capture_output=True)
    assert np.load(io.BytesIO(place.get("values/X.npy"))).shape == (600, 300)
    assert undisturbed.endswith(place.run(COUNTING, *options))
    assert not [name for name in place.names() if name.startswith("saved")]


def test_of_two_runs_with_one_checkpoint_only_one_goes_on(place):
    arguments = ["var n = 0\nwhile true { n += 1 }", "--checkpoint", "@/saved", "--checkpoint-every", "0.3"]
    runs = [place.start(*arguments) for _ in range(2)]
    while all(run.poll() is None for run in runs):
        time.sleep(0.05)
    ended, running = sorted(runs, key=lambda run: run.returncode is None)
    running.kill()
    assert "another run is using it" in " ".join(ended.stderr.read().replace("│", "").split())


def test_nodes_keep_their_scratch_there(place):
    source = "var X = rand(30, 100)\nfor i in 0..450 { X = sin(X) + 0.1 }\nprint(max(X))"
    options = ["--split", "2", "--scratch", "@/scratch"]
    assert place.run(source, *options, "--cluster", "local:2", command=WITH_RAY) == place.run(source, *options)
    assert any("marlin-block-" in request.path for request in place.proxy.requests) and not place.names()
