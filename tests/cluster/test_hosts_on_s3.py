"""Hosts that share no folder, with their data and their checkpoint on S3."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "s3"))
import server

REGRESSION = shlex.quote("""
    param data: String
    param out: String
    val table = read(data)
    val (X, y) = (table[.., ..19], table[.., 19])
    var w = zeros(X.cols, 1)
    for step in 0..60 {
      w -= 0.1 * X.t * (X * w - y) / X.rows
      if step == 30 { print("halfway") }
    }
    write(out, X * w)
    print(norm(w), sum(abs(read(out))))""")


@pytest.mark.skipif(not server.WEED, reason="SeaweedFS is not installed")
def test_a_regression_is_killed_with_its_head_and_resumes_on_two_hosts(hosts, tmp_path):
    random, parts, kept = np.random.default_rng(0), tmp_path / "parts", tmp_path / "saved"
    parts.mkdir()
    kept.mkdir()
    for number in range(1100):
        pd.DataFrame(random.standard_normal((300, 20))).add_prefix("x").to_parquet(parts / f"{number}.parquet")
    run = f"marlinc run -e {REGRESSION}"
    on_s3 = f"{run} data=s3://data/parts out=s3://data/fit.parquet/ --cluster auto"
    saving = f"{on_s3} --checkpoint s3://data/saved --checkpoint-every 0"
    start = f"{sys.executable} {server.__file__} 198.18.0.1"
    with hosts(3) as on_head:
        keys = on_head(f"{start} $HOSTS_OWN {parts}").out.strip()
        alone = on_head(f"cd $HOSTS_OWN && {run} data={parts} out=fit.parquet/").out.split()[1:]
        whole = on_head(f"{keys} {on_s3}")
        assert whole.err == "" and len(alone) == 2
        assert np.allclose(np.array(whole.out.split()[1:], float), np.array(alone, float), rtol=1e-12)
        head = "$(for id in $(ip netns pids host0); do grep -qE 'ray|gcs|marlinc' /proc/$id/comm && echo $id; done)"
        assert on_head(f"{keys} {saving} | {{ read -r line; kill -KILL {head}; cat; }}").out == ""
        # The server ends with these hosts, so its objects move to that of the next ones.
        fetch = "import server, sys; server.download(*sys.argv[1:], 'saved')"
        fetched = on_head(f'cd tests/s3; export {keys}; {sys.executable} -c "{fetch}" $AWS_ENDPOINT_URL {kept}')
        assert fetched.status == 0, fetched
    with hosts(2) as on_head:
        resumed = on_head(f"{on_head(f'{start} $HOSTS_OWN {parts} {kept}').out.strip()} {saving}")
    assert resumed.status == 0 and "nodes: 3, now 2" in resumed.err, resumed
    assert np.allclose(np.array(resumed.out.split()[-2:], float), np.array(alone, float), rtol=1e-12)
