//! The engine for clusters, with its nodes in this process. Each is behind a gate that can break after any number of bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use marlin::Script;
use marlin_runtime::blocks::mesh::{Mesh, MeshSettings, NodeSettings, Secret, start_node};

use crate::{count, printed};

const SECRET: Secret = [7; 32];

fn node(memory: f64) -> SocketAddr {
    let addresses = vec!["127.0.0.1:0".parse().unwrap()];
    start_node(NodeSettings { addresses, secret: SECRET, threads: 1, memory, spill: std::env::temp_dir() }).unwrap()
}

/// Passes bytes both ways until `left` is used up, and from then on ends each connection that has something to say.
fn gate(node: SocketAddr, left: Arc<AtomicI64>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for outer in listener.incoming().flatten() {
            let inner = TcpStream::connect(node).unwrap();
            for (from, to) in [(&outer, &inner), (&inner, &outer)] {
                let (mut from, mut to, left) = (from.try_clone().unwrap(), to.try_clone().unwrap(), left.clone());
                to.set_nodelay(true).unwrap();
                thread::spawn(move || {
                    let mut bytes = vec![0; 1 << 16];
                    while let Ok(length @ 1..) = from.read(&mut bytes) {
                        let allowed = left.fetch_sub(length as i64, Ordering::SeqCst).clamp(0, length as i64) as usize;
                        if to.write_all(&bytes[..allowed]).is_err() || allowed < length {
                            break;
                        }
                    }
                    [from, to].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
                });
            }
        }
    });
    address
}

fn join(addresses: Vec<SocketAddr>, secret: Secret, memory: f64) -> Result<Arc<Mesh>, String> {
    let settings = MeshSettings { addresses, secret, cores: 1, memory, scratch: None, driver_node: 0 };
    Mesh::join(settings).map(Arc::new).map_err(|fault| fault.message().into())
}

/// What the script prints on three nodes whose gates let so many bytes pass, and how many each has.
fn run_gated(script: &Script, allowed: [i64; 3]) -> (Result<String, marlin::Error>, [i64; 3]) {
    let left = [(); 3].map(|()| Arc::new(AtomicI64::new(i64::MAX)));
    let mesh = join(left.iter().map(|left| gate(node(1e9), left.clone())).collect(), SECRET, 1e9).unwrap();
    left.iter().zip(allowed).for_each(|(left, allowed)| left.store(allowed, Ordering::SeqCst));
    let text = printed(&script.clone().engine(mesh));
    (text, [0, 1, 2].map(|node| allowed[node] - left[node].load(Ordering::SeqCst)))
}

const VARIED_WORK: &str = "import graph
    val (A, B) = (randn(90, 80), randn(80, 70))
    var X = multiply(A, B, strategy = \"crmm\")
    for step in 0..230 { X = tanh(X - col_mean(X)) + 0.01 }
    val order = argsort(X[.., 0])
    val G = graph(rand(300, 300, density = 0.01))
    print(norm(X[order, ..] * cumsum(X.t)), norm(solve(A.t * A, B)))
    print(norm(pagerank(G, max_steps = 8, tol = 0)), sum(components(G)), sum(min(shortest_paths(G, 0), 99)))";

#[test]
fn nodes_that_are_lost_at_any_moment_change_no_bit() {
    let script = Script::new(VARIED_WORK).split(count(3));
    let (undisturbed, passed) = run_gated(&script, [i64::MAX; 3]);
    let undisturbed = undisturbed.unwrap();
    for moment in 0..24 {
        let (mut allowed, lost) = ([i64::MAX; 3], moment as usize % 3);
        allowed[lost] = passed[lost] * moment / 25;
        // Every other time a second one goes, often while it is making up for the first.
        if moment % 2 == 1 {
            allowed[(lost + 1) % 3] = passed[(lost + 1) % 3] * (moment + 1) / 25;
        }
        let (disturbed, passed) = run_gated(&script, allowed);
        assert!(passed[lost] > allowed[lost], "the gate must have broken");
        assert_eq!(disturbed.unwrap(), undisturbed, "{allowed:?}");
    }
}

#[test]
fn losing_every_node_is_an_error() {
    let error = run_gated(&Script::new(VARIED_WORK).split(count(3)), [50_000; 3]).0.unwrap_err();
    assert!(error.to_string().contains("every node of the cluster has been lost"), "{error}");
}

#[test]
fn a_node_serves_nobody_without_the_secret() {
    let address = node(1e9);
    assert!(join(vec![address], [8; 32], 1e9).unwrap_err().contains(&format!("cannot reach the node at {address}")));
    let script = Script::new("print(sum(ones(9, 9)))").split(count(2));
    assert_eq!(printed(&script.engine(join(vec![address], SECRET, 1e9).unwrap())).unwrap(), "81.0\n");
}

#[test]
fn nodes_spill_what_their_memory_does_not_hold() {
    let script = Script::new(
        "val X = cache(round(9 * rand(70_000, 100)))
        val Y = cache(X[argsort(X[.., 0] + X[.., 1]), ..] + X)
        print(sum(X.t * Y), sum(sort(reshape(Y, 7_000_000, 1))[..999_999]))",
    );
    let mesh = join(vec![node(2e7), node(2e7)], SECRET, 2e7).unwrap();
    assert_eq!(printed(&script.clone().engine(mesh)).unwrap(), printed(&script).unwrap());
}

#[test]
fn the_first_error_is_the_one_reported_and_the_nodes_go_on() {
    let mesh = join(vec![node(1e9), node(1e9)], SECRET, 1e9).unwrap();
    let run = |source: &str| printed(&Script::new(source).split(count(4)).engine(mesh.clone()));
    let error = run("val y = arange(0, 40)\nprint(nnz(one_hot(y, 39)))\nprint(y[99])").unwrap_err().to_string();
    assert!(error.contains("the label 39 does not fit"), "{error}");
    assert_eq!(run("print(sum(arange(0, 40)))").unwrap(), "780.0\n");
}
