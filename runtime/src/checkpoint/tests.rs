//! The format stays readable: `version-1.state` was saved in the loop of this script.
//!
//! ```marlin
//! val (A, G) = ([2, 0; 0, 4], graph([0, 1.5; 0, 0]))
//! val L = list(2, i => ("item {i}", f32(eye(2)) * i))
//! val (x, P) = (solve(A, [1; 1]), partition([1, 2; 3, 4] > 2, 2, 1))
//! while x[0] > 0 {}
//! print(solve(A, x), G, L, P)
//! ```

use super::*;
use crate::Settings;
use crate::linalg::Form;

#[test]
fn the_sample_of_version_1_gives_back_every_value() {
    let settings = Settings::default();
    let (context, driver) = (
        &Context { threads: 1, backend: settings.backend, cancel: &settings.cancel },
        &Driver::new(&settings, settings.cluster(), true),
    );
    let mut file = verified(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/checkpoint/version-1.state"))).unwrap();
    let mut loader = Loader { context, driver, input: &mut file };
    let (_, inputs, position, count): (u64, BTreeSet<Version>, Position, usize) = loader.record().unwrap();
    assert!(inputs.is_empty() && position.elapsed >= SHORTEST_INTERVAL);
    let text = |mut value: Value| {
        driver.bring(context, &mut value).unwrap();
        match &value {
            Value::Factors(factors) => format!(
                "{}",
                factors.solve(context, factors.original.get().unwrap().matrix(), Form::Plain).unwrap().get(1, 1)
            ),
            Value::Graph(graph) => Value::from(graph.to_matrix().unwrap()).to_text(None),
            _ => value.to_text(None),
        }
    };
    let found: Vec<String> =
        (0..count).map(|_| text(loader.value().unwrap()).split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for wanted in ["1", "0.5 0.25", "0 1.5 0 0", "0 0 1 1", "[(item 0, 0 0 0 0), (item 1, 1 0 0 1)]"] {
        assert!(found.iter().any(|text| text == wanted), "{wanted} is not among {found:?}");
    }
}
