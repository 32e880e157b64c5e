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
    assert_eq!(lines("[1, 2; 3, 4; 5, 6]"), [3, 3, 2, 2], "two lines, and their legend");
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
    assert!(failure("plot(\"p.png\", [1; 2], x = [1])").contains("each line has 2"));
    assert!(failure("plot(\"p.png\", 1)").contains("List of numbers"));
}
