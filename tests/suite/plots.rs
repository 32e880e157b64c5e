//! `plot`.

use crate::{failure, output};

/// How many points each drawn line has.
fn lines(arguments: &str) -> Vec<usize> {
    let folder = tempfile::tempdir().unwrap();
    output(&format!("plot(\"{}/p.svg\", {arguments})", folder.path().display()));
    let picture = std::fs::read_to_string(folder.path().join("p.svg")).unwrap();
    let coloured = picture.lines().filter(|line| line.starts_with("<polyline") && !line.contains("#000000"));
    coloured.map(|line| line.split("points=").nth(1).unwrap().matches(',').count()).collect()
}

#[test]
fn each_column_is_a_line_with_gaps_where_it_is_not_finite() {
    assert_eq!(lines("[1; 4; 2], title = \"a < b\""), [3]);
    assert_eq!(lines("[1, 4, 2, inf, 3, 1], x = arange(5, 11)"), [3, 2]);
    assert_eq!(lines("list(4, i => 7)"), [4]);
    assert_eq!(lines("[1, 2; 3, 4; 5, 6]"), [3, 3]);
    assert_eq!(lines("randn(1_000_000, 1)"), [8000]);
    assert_eq!(lines("zeros(0, 1)"), [0; 0]);
}

#[test]
fn a_png_is_written_also_from_blocks_and_bad_arguments_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("p.png");
    output(&format!("plot({path:?}, partition([1e-30; 1e299; -1e299], 2, 1))"));
    assert!(std::fs::read(&path).unwrap().starts_with(b"\x89PNG"));
    assert!(failure("plot(\"p.jpg\", [1])").contains("`.png` or `.svg`"));
    assert!(failure("plot(\"p.png\", [1; 2], x = [1])").contains("each column has 2"));
    assert!(failure("plot(\"p.png\", 1)").contains("List of numbers"));
}

fn picture(arguments: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    output(&format!("plot(\"{}/p.svg\", {arguments})", folder.path().display()));
    std::fs::read_to_string(folder.path().join("p.svg")).unwrap()
}

#[test]
fn each_kind_draws_what_can_be_seen() {
    assert_eq!(picture("[1, 2; nan, 4; 5, 6], kind = \"scatter\"").matches("<circle").count(), 5);
    assert!(
        picture("randn(1_000_000, 1), randn(1_000_000, 1), kind = \"scatter\"").matches("<circle").count() < 60_000
    );
    let bars = |arguments| picture(&format!("{arguments}, kind = \"histogram\"")).matches("fill=\"#0072B2\"").count();
    assert_eq!(
        [bars("[1; 1; 3; nan]"), bars("[0.5; 0.5]"), bars("[0.1; 0.2; 7; 99], [0, 1, 5, 7]"), bars("[nan]")],
        [2, 1, 2, 0]
    );
    assert!(picture("rand(100_000, 100_000, density = 1e-7), kind = \"image\"").contains("<image"));
    assert_eq!(lines("[1; 10; 0; 100; 1e4; 1e5], log_y = true"), [2, 3]);
    assert!(picture("[1e-9; 1], log_y = true").contains("\n1e-6\n"));
    assert!(["-0.3", "0", "0.1"].iter().all(|tick| picture("[-0.3; 0; 0.3]").contains(&format!("\n{tick}\n"))));
    for kind in ["line", "scatter", "histogram", "image"] {
        for data in ["[nan]", "[0]", "fill(9, 2, 1e-310)", "[-1e300; 1e300]", "[1; 1 + 1e-15]", "[inf; -3]"] {
            for is_log in [false, true] {
                assert!(
                    !picture(&format!("{data}, kind = \"{kind}\", log_y = {is_log}")).contains("NaN"),
                    "{kind} of {data}"
                );
            }
        }
    }
}

#[test]
fn names_and_labels_stay_text() {
    let drawn = picture(r#"[1, 2; 3, 4], title = "a\tb", names = ("<b>", "R&D"), x_label = "</svg>", y_label = "up""#);
    assert!(
        ["a b", "&lt;b&gt;", "R&amp;D", "&lt;/svg&gt;", "up"].iter().all(|text| drawn.contains(&format!("\n{text}\n")))
    );
    assert!(failure("plot(\"p.png\", [1, 2; 3, 4], names = \"a\")").contains("a name for each of 2 columns"));
    assert!(failure("plot(\"p.png\", [1], kind = \"pie\")").contains("the kinds are"));
    assert!(failure("plot(\"p.png\", [1], [2, 1], kind = \"histogram\")").contains("ascend"));
}
