"""Runs on hosts that reach each other only through a bridge."""

import json
import re
import shlex

import numpy as np
import pytest

NUMBER = re.compile(r"-?\d+\.?\d*(?:e-?\d+)?")
LOOP = shlex.quote("""
    var X = rand(9000, 900)
    var w = randn(900, 1)
    for step in 0..60 {
      X = 0.99 * X + 0.01 * tanh(X .* w.t)
      w -= X.t * (X * w) / 1e8
      if step == 30 { print("halfway") }
    }
    print(sum(X), norm(w), sort(X * w)[4500])""")


@pytest.fixture(scope="module")
def three(hosts):
    with hosts(3, "--dashboard") as on_head:
        yield on_head


@pytest.fixture(scope="module")
def undisturbed(three):
    done = three(f"marlinc run -e {LOOP} --cluster auto")
    assert (done.status, done.err) == (0, "")
    return done.out


def results(printed):
    """All numbers but times."""
    lines = [line for line in printed.splitlines() if not re.search(r"seconds|GFLOP", line)]
    return [float(number) for number in NUMBER.findall("\n".join(lines))]


def disturbed(on_head, mishap):
    return on_head(f"marlinc run -e {LOOP} --cluster auto | {{ read -r line; {mishap}; echo $line; cat; }}")


@pytest.mark.parametrize("example", ["dnn", "pagerank", "regression", "recommender"])
def test_an_example_gives_what_one_machine_gives(three, example):
    command = f"marlinc run examples/{example}.marlin"
    alone, shared = three(command), three(f"{command} --cluster auto --split 3")
    assert (shared.status, shared.err) == (0, "") and results(alone.out)
    assert results(shared.out) == pytest.approx(results(alone.out), rel=1e-5)


def test_a_submitted_job_trains_the_network(three):
    accuracy = three("marlinc run examples/dnn.marlin").out.splitlines()[-1]
    job = "marlinc run dnn.marlin --cluster auto --split 3"
    done = three(f"ray job submit --address http://host0:8265 --working-dir examples -- {job}")
    assert done.status == 0 and accuracy in done.out, done


def test_a_slow_host_is_waited_for(three, undisturbed):
    # It stops for a third of the silence that would count as its loss, and then has a thin link.
    pause = "kill -STOP $(ip netns pids host2); sleep 5; kill -CONT $(ip netns pids host2)"
    done = disturbed(three, f"tc -n host2 qdisc replace dev eth0 root tbf rate 5mbit burst 32kb latency 400ms; {pause}")
    three("tc -n host2 qdisc delete dev eth0 root")
    assert (done.out, done.err) == (undisturbed, "")


@pytest.mark.parametrize("mishap", ["ip -n bridge link set host1 down", "kill -KILL $(ip netns pids host1)"])
def test_a_lost_host_changes_no_bit(hosts, undisturbed, mishap):
    with hosts(3) as on_head:
        done = disturbed(on_head, mishap)
    assert done.out == undisturbed and done.err.count("the node at 198.18.0.2 is lost") == 1, done


@pytest.mark.parametrize("head", [[], ["--idle-head"]])
def test_files_that_only_the_driver_has_are_sent(hosts, tmp_path, head):
    random = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", random.random((70_000, 100)))
    np.savetxt(tmp_path / "edges.csv", random.integers(0, 5000, (40_000, 2)), "%d", ",")
    source = shlex.quote("""
        import graph
        val X = read("X.npy")
        write("Y.npy", X + 1)
        write("Y.parquet/", X + 2)
        val G = read_graph("edges.csv")
        print(sum(X), sum(read("Y.npy")), sum(read("Y.parquet")), max(pagerank(G)))""")
    with hosts(3, *head) as on_head:
        command = f"cd $HOSTS_OWN && cp {tmp_path}/* . && marlinc run -e {source}"
        shared, alone = on_head(f"{command} --cluster auto --split 3"), on_head(command)
        unshared = on_head("marlinc run -e 'print(1)' --cluster auto --scratch $HOSTS_OWN")
    assert (shared.status, shared.err) == (0, "") and len(results(alone.out)) == 4
    assert results(shared.out) == pytest.approx(results(alone.out), rel=1e-10)
    assert unshared.status == 1 and "`--scratch` must be shared by all nodes" in unshared.err


def test_a_slow_network_is_noticed_and_planned_for(hosts):
    source = shlex.quote("print(norm(cache(rand(2600, 2600)) * cache(rand(2600, 2600))))")
    with hosts(2, "--rate", "1gbit") as on_head:
        plans = [
            f"marlinc explain -e {source} --cluster auto --format json --multiply {way}" for way in ("rmm", "cpmm")
        ]
        chosen = json.loads(on_head(f"marlinc explain -e {source} --cluster auto --format json").out)["products"][0]
        forced = [json.loads(on_head(plan).out)["products"][0] for plan in plans]
        assert "network of 1 Gbit/s" in on_head(f"marlinc explain -e {source} --cluster auto").out
    assert chosen["bytes_moved"] <= min(product["bytes_moved"] for product in forced)
