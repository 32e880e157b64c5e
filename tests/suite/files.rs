//! Files as people save them, damaged files, and what `write` makes.

use marlin::Script;
use tempfile::TempDir;

use crate::{printed, words};

fn run_in(folder: &TempDir, source: &str) -> String {
    let script = Script::new(format!("param dir: String\n{source}")).param("dir", folder.path().to_str().unwrap());
    let outcome = |script: &Script| printed(script).map_or_else(|error| error.to_string(), |text| words(&text));
    let whole = outcome(&script);
    assert_eq!(outcome(&script.split(3.try_into().unwrap())), whole, "read in parts");
    whole
}

/// The shape and the elements of a file, or the error.
fn read(name: &str, contents: impl AsRef<[u8]>, arguments: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    run_in(&folder, &format!("val X = read(\"{{dir}}/{name}\"{arguments})\nprint(X.cols, X)"))
}

fn assert_each(cases: &[(&str, &str, &str)], name: &str, holds: impl Fn(&str, &str) -> bool) {
    let results = cases.iter().map(|(contents, arguments, wanted)| (contents, wanted, read(name, contents, arguments)));
    let wrong: Vec<_> = results
        .filter(|(_, wanted, got)| !holds(got, wanted))
        .map(|(contents, _, got)| format!("{contents:?}: {got}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let forms = [
        "a,b\n1.5,2\n-3,4000\n",
        "\u{feff}a,b\r\n1.5,2\r\n-3,4000",
        "a,b\r1.5,2\r-3,4000\r",
        "a;b\n1,5;2\n-3;4000\n",
        "sep=;\na;b\n1,5;2\n-3;4.000,0\n",
        "a\tb\t\n1.5\t2\t\n-3\t4e3\t\n",
        "  a    b\n 1.5   2\n  -3 4000  \n",
        "a , b\n 1.5 , \"2\" \n\"-3\",\"4,000\"\n",
        "\n\na,b\n\n1.5,2\n   \n-3,4000\n\n\n",
        "Results of 2026\n\na,b\n1.5,2\n-3,4000\n",
        "Results,\nExported by the lab,\n,\na,b\n1.5,2\n-3,4000\n",
        "a,b,\n1.5,2,\n-3,4000,\n",
        "1.5,2,\n−3,+4.0D+03\n",
        "# made by savetxt\n# a b\n1.5 2\n-3 4000\n",
        "\"a, or\nso\"|b\n1.5|2\n-3|4000\n",
    ];
    assert_each(&forms.map(|form| (form, "", "2 1.5 2 -3 4000")), "DATA.CSV", |got, wanted| got == wanted);
    let utf16: Vec<u8> = "\u{feff}a\tb\r\n1.5\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read("excel.txt", utf16, ", columns = \"b\""), "1 2");
}

#[test]
fn arguments_settle_what_a_file_leaves_open() {
    let cases = [
        ("1\t\t3\n\t5\t\n", "", "3 1 nan 3 nan 5 nan"),
        ("1,2\n,\n3,4\n", "", "2 1 2 nan nan 3 4"),
        ("1,2\n,\n", ", empty_rows = \"skip\"", "2 1 2"),
        ("x\n1\n\n3\n", ", empty_rows = \"keep\"", "1 1 nan 3"),
        ("x\ty\n1,234\t2\n", ", decimal = \",\"", "2 1.234 2"),
        ("x\ty\n1,234\t2\n", ", decimal = \".\"", "2 1234 2"),
        ("x\n1,5\n2,5\n", ", separator = \";\"", "1 1.5 2.5"),
        ("Title\nkind,n\npear,1\nfig,2\n", ", categories = \"kind\"", "2 1 1 0 2"),
        ("pear,1\nfig,2\n", ", categories = 0", "2 1 1 0 2"),
        ("# a,b\n1,2\n", ", columns = \"b\"", "1 2"),
        ("a,b\n", "", "2"),
        ("#rust,code\ncats,pets\n", ", header = false, skip = 0, categories = (0, 1)", "2 0 0 1 1"),
        ("#tag,n\ncats,2\n", ", header = true, categories = 0", "2 0 2"),
    ];
    assert_each(&cases, "x.csv", |got, wanted| got == wanted);
}

#[test]
fn what_r_and_spreadsheets_save_reads_as_they_meant_it() {
    let cases = [
        ("\"\",\"a\",\"b\"\n\"1\",1.5,TRUE\n\"2\",NA,FALSE\n", "", "2 1.5 1 nan 0"),
        ("\"\";\"x\"\n\"1\";1,5\n\"2\";2,5\n", "", "1 1.5 2.5"),
        ("\"a\" \"b\"\n\"Fiat 128\" 1.5 10\n\"7\" 2.5 NA\n", "", "2 1.5 10 2.5 nan"),
        ("\"a\" \"b\"\n\"1\" 1.5 10\n\"2\" 2.5 20\n", ", columns = \"a\"", "1 1.5 2.5"),
        ("\"\",\"k\"\n\"1\",\"NA\"\n\"2\",NA\n\"3\",\"ZA\"\n", ", categories = \"k\"", "1 0 nan 1"),
        ("\"k\",\"n\"\n\"NA\",\"1\"\n\"ZA\",\"2\"\n", ", categories = \"k\"", "2 nan 1 0 2"),
        (",x\nfig,1\nant,2\n", ", categories = 0", "2 1 1 0 2"),
        ("a;b\n12,5 %;1\n;2\n-1,1%;3\n", "", "2 0.125 1 nan 2 -0.011 3"),
        ("min,25%,True\n1,2,3\n", "", "3 1 2 3"),
        ("tags\nred\ngreen\nblue;green\n", ", header = true, categories = 0", "1 2 1 0"),
        ("Marks\n\nscore\n7\n9\n", "", "1 7 9"),
        ("0,1\n1,2\n", "", "2 0 1 1 2"),
        ("0\n0.5\n1\n", "", "1 0 0.5 1"),
    ];
    assert_each(&cases, "x.csv", |got, wanted| got == wanted);
    let french = b"mois;ventes\r\n1;1\xa0234,5\r\n2;987,25\r\n";
    assert_eq!(read("x.csv", french, ", encoding = \"windows-1252\""), "2 1 1234.5 2 987.25");
    assert!(read("x.csv", french, "").contains("`encoding ="));
    assert!(read("x.csv", french, ", encoding = \"ansi\"").contains("no encoding `ansi`"));
}

#[test]
fn a_notation_that_shows_only_late_holds_for_the_whole_column() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("x.csv"), format!("a,b,c\n{}2,50%,True\n", "1,,0\n".repeat(999))).unwrap();
    assert_eq!(run_in(&folder, "print(col_sum(read(\"{dir}/x.csv\"), skip_nan = true))"), "1001 0.5 1");
}

#[test]
fn what_is_written_reads_back_without_a_question() {
    let folder = tempfile::tempdir().unwrap();
    for ending in ["csv", "tsv", "txt", "csv.gz", "rows", "csv/"] {
        let back = |matrix: &str| {
            let path = format!("\"{{dir}}/{}.{ending}\"", ending.len());
            run_in(&folder, &format!("write({path}, {matrix})\nval X = read({path})\nprint(X.rows, X)"))
        };
        assert_eq!(back("zeros(0, 2)"), "0", "{ending}");
        assert_eq!(back("[0, 1; 0.5, 1.5]"), "2 0 1 0.5 1.5", "{ending}");
    }
    let source = r#"write("{dir}/x.csv", [1; 2], labels = ("NA", "ZA")); print(levels("{dir}/x.csv", 0))"#;
    assert_eq!(run_in(&folder, source), "[NA, ZA]");
}

#[test]
fn sparks_folders_are_one_table() {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in [
        ("month=10/city=Rome/part-00000-c000.csv", "3.5\n"),
        ("month=2/city=New%20York/part-00000-c000.csv", ""),
        ("month=2/city=New%20York/part-00001-c000.csv", "1.5\n2.5\n"),
        ("month=__HIVE_DEFAULT_PARTITION__/city=Rome/part-00000-c000.csv", "4.5\n"),
        ("_SUCCESS", ""),
    ] {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    for path in ["{dir}", "{dir}/*", "{dir}/*/*/*.csv"] {
        let table = run_in(&folder, &format!("print(read(\"{path}\", categories = \"city\"))"));
        assert_eq!(table, "1.5 2 0 2.5 2 0 3.5 10 1 4.5 nan 1", "{path}");
    }
    assert_eq!(run_in(&folder, "print(read(\"{dir}/month=2/city=New%20York\"))"), "1.5 2.5");
    std::fs::create_dir(folder.path().join("_temporary")).unwrap();
    assert!(run_in(&folder, "print(read(dir))").contains("has not finished"));
}

#[test]
fn no_row_is_dropped_and_no_number_misread_in_silence() {
    let cases = [
        ("1,4O\n2,3\n", "", "`header = true`"),
        ("4O\n5\n", "", "`header = true`"),
        (",0,1\n7,5,6\n2,5,6\n", "", "`header = true`"),
        (",2023,2024\nann,5,6\n", "", "`header = true`"),
        ("0,1,2\n0.5,1.5,2.5\n", "", "`header = true`"),
        ("score\nabsent\nabsent\n7\n9\n", ", header = true", "line 2: `absent`"),
        ("place\nRome\nNew York\nArea 51\n", ", header = true, categories = 0", "`separator`"),
        ("#rust,code\ncats,pets\n", ", header = false, categories = (0, 1)", "line 1: `#rust,code` may be a comment"),
        ("#tag,topic\ncats,pets\n", ", header = true, categories = (0, 1)", "`skip"),
        ("#1,a\n2,b\n", ", header = false, categories = (0, 1)", "`skip"),
        ("#SPILL!,1\n", ", header = false", "`#SPILL!`"),
        ("a\n1.5\nTRUE\n", "", "line 3: `TRUE` in column `a`"),
        ("x\n1,5\n2,5\n", "", "line 2: it has 2 cells, but the header has 1"),
        ("1,2\n3,4,5\n", "", "line 2: it has 3 cells, but line 1 has 2"),
        ("1,2\n3,4\n,\n", "", "`empty_rows"),
        ("1\n\n3\n", "", "`empty_rows"),
        ("x\ty\n1,234\t2\n", "", "`decimal"),
        ("x;y\n1.234;5\n987;6\n", "", "line 2: the mark in `1.234`"),
        ("Report,,\n,,\n1,2,3\n", "", "`empty_rows"),
        ("(5),<6\n1,2\n", "", "`header = true`"),
        ("x;y\n1,5;2.345\n", "", "line 2: `2.345` in column `y`"),
        ("a,b\n1,2\n3,\"4\n", "", "line 3: a quote is opened"),
        ("a,b\n1,5%\n2,3\n", "", "line 3: `3` in column `b` is no percentage"),
        ("a,b\n1,5\n2,3%\n", "", "line 3: `3%` in column `b` is a percentage"),
        ("a,a\n1,2\n", ", columns = \"a\"", "several columns"),
        ("#N/A,1\n#DIV/0!,2\n", "", "line 2: `#DIV/0!`"),
    ];
    assert_each(&cases, "x.csv", |got, wanted| got.contains(wanted) && got.contains("x.csv"));
    assert!(read("x.csv", b"k,n\ncaf\xe9,1\ncaf\xe8,2\n", ", categories = \"k\"").contains("not UTF-8"));
}

#[test]
fn a_large_file_reads_right_across_the_cuts_between_threads() {
    let folder = tempfile::tempdir().unwrap();
    let save = |row: &dyn Fn(usize) -> String| {
        std::fs::write(folder.path().join("x.csv"), (0..100_000).map(row).collect::<String>()).unwrap()
    };
    let total = "val X = read(\"{dir}/x.csv\", categories = 1)\nprint(X.rows, all(X[.., 0] == arange(0, X.rows)), col_sum(X[.., 1..], skip_nan = true))";
    save(&|row| format!("{row},k{},\n{}", 9 - row / 10_000, if row % 7 == 0 { "\n" } else { "" }));
    assert_eq!(run_in(&folder, total), "100000 true 450000");
    save(&|row| format!("{row};\"a\n{}\n\";{}\n", row % 2, if row == 99_000 { "0,5" } else { "" }));
    assert_eq!(run_in(&folder, total), "100000 true 50000 0.5");
    save(&|row| format!("{row},k{}\n", if row == 76_543 { ",1" } else { "" }));
    assert!(run_in(&folder, total).contains("line 76544: it has 3 cells"));
}

#[test]
fn damaged_and_absurd_headers_are_refused() {
    let cases = [
        (
            "%%MatrixMarket matrix array real general\n9999999999 9999999999\n1\n",
            "",
            "promises 99999999980000000001 entries",
        ),
        ("%%MatrixMarket matrix coordinate real general\n2 2 999999999999\n1 1 1\n", "", "but it has 1"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n0 1 1\n", "", "line 3: the entry at 0, 1"),
        ("%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n", "", "count twice"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1,5\n", "", "line 3: `1,5` is not a number"),
    ];
    assert_each(&cases, "x.mtx", |got, wanted| got.contains(wanted));
    let npy = |shape: &str| {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[0; 8]].concat()
    };
    assert!(read("x.npy", npy("(3000000, 3000000)"), "").contains("72.0 TB"));
    assert!(read("x.npy", npy("(9999999999999, 9999999999999)"), "").contains("corrupt"));
    assert!(read("x.npy", npy("(0, 9999999999999, 9999999999999)"), "").contains("claims the shape"));
    assert!(read("x-ubyte", [0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255, 1], "").contains("truncated"));
    assert_eq!(read("x-ubyte", [0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 255], ""), "2 1 2 3 255");
    assert!(read("x.rows", "0:1\n2:3\n", "").contains("rows are missing"));
}

#[test]
fn a_binary_file_cut_anywhere_is_an_error_and_a_changed_byte_never_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.npy", "x.npz", "x.parquet", "x.csv.gz", "x.npy.gz"] {
        assert_eq!(run_in(&folder, &format!("write(\"{{dir}}/{name}\", [1.5, 0; 0, 2; 3, 4])")), "");
        let whole = std::fs::read(folder.path().join(name)).unwrap();
        for position in (0..whole.len()).step_by(7) {
            assert!(read(name, &whole[..position], "").contains("cannot `read`"), "{name} cut at {position}");
            let mut changed = whole.clone();
            changed[position] ^= 0x55;
            assert!(!read(name, changed, "").contains("internal error"), "{name} changed at {position}");
        }
    }
}

#[test]
fn written_text_stays_text_in_a_spreadsheet_and_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"
        val labels = append(append(list(1, i => "=SUM(A1)"), "-5"), "say \"hi\"")
        write("{dir}/x.csv", [1; -2.5; 1e300], labels = labels, columns = ("@name", "+1, or so"))
        print(levels("{dir}/x.csv", "@name"), read("{dir}/x.csv", columns = "+1, or so").t)"#;
    assert_eq!(run_in(&folder, source), "[-5, =SUM(A1), say \"hi\"] 1 -2.5 1e300");
    let text = std::fs::read_to_string(folder.path().join("x.csv")).unwrap();
    assert_eq!(text, "'@name,\"'+1, or so\"\n'=SUM(A1),1\n-5,-2.5\n\"say \"\"hi\"\"\",1e300\n");
}

#[test]
fn a_folder_is_its_parts_with_categories_coded_across_them() {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in
        [("b.csv", "k,n\nant,2\n"), ("a.csv", "k,n\nbee,1\n"), ("_SUCCESS", ""), (".a.csv.crc", "x")]
    {
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    assert_eq!(run_in(&folder, "print(read(dir, categories = \"k\"), levels(dir, 0))"), "1 1 0 2 [ant, bee]");
    std::fs::write(folder.path().join("c.csv"), "n,k\n3,cow\n").unwrap();
    assert!(run_in(&folder, "print(read(dir, categories = \"k\"))").contains("its header differs"));
}

#[cfg(unix)]
#[test]
fn replacing_a_file_keeps_its_permissions_and_the_links_to_it() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("x.csv"), folder.path().join("link.csv"));
    std::fs::write(&file, "1\n").unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    assert_eq!(run_in(&folder, "write(\"{dir}/link.csv\", [2])\nprint(read(\"{dir}/x.csv\"))"), "2");
    assert!(link.is_symlink() && file.metadata().unwrap().permissions().mode() & 0o777 == 0o600);
}

#[cfg(unix)]
#[test]
fn writing_follows_links_to_what_is_not_there_yet() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("runs")).unwrap();
    let links = [("a.npy", "runs/b.npy"), ("runs/b.npy", "c.npy"), ("parts", "runs/parts"), ("loop.csv", "loop.csv")];
    for (link, target) in links {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    let source = r#"write("{dir}/a.npy", [1; 2]); write("{dir}/parts/", [3; 4])
        print(read("{dir}/runs/c.npy").t, read("{dir}/runs/parts").t)"#;
    assert_eq!(run_in(&folder, source), "1 2 3 4");
    assert!(run_in(&folder, "write(\"{dir}/loop.csv\", [1])").contains("circle"));
    assert!(links.iter().all(|(link, _)| folder.path().join(link).is_symlink()));
}

#[test]
fn numbers_as_names_are_read_back_as_a_header() {
    let source = "write(\"{dir}/y.csv\", [1, 2], columns = (\"2023\", \"2024\")); print(read(\"{dir}/y.csv\"))";
    assert_eq!(run_in(&tempfile::tempdir().unwrap(), source), "1 2");
    assert_eq!(read("x.csv", "\"1\",\"2\"\n\"3\",\"4\"\n", ""), "2 1 2 3 4");
    assert_eq!(read("x.csv", "\"1,5\",\"2,5\"\n3,4\n", ""), "2 1.5 2.5 3 4");
}

#[test]
fn a_folder_takes_its_ending_as_a_file_does_and_spares_the_parts_of_others() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run_in(&folder, "write(\"{dir}/x.CSV.gz/\", [1, 2]); print(read(\"{dir}/x.CSV.gz\"))"), "1 2");
    assert!(folder.path().join("x.CSV.gz/part-000000000000000.csv.gz").is_file());
    std::fs::write(folder.path().join("x.CSV.gz/part-00000.csv"), "5,6").unwrap();
    assert!(run_in(&folder, "write(\"{dir}/x.CSV.gz/\", [1, 2])").contains("holds part-00000.csv"));
}

#[test]
fn a_large_mask_from_a_file_is_counted_combined_and_used_as_an_index() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mask.npy");
    let source = format!(
        "val numbers = arange(0, 1_300_003)
        write({path:?}, numbers % 3 != 1)
        val mask = read({path:?})
        print(nnz(mask), sum(mask))
        print(sum(mask && numbers < 6), mask[1], mask[2], numbers[mask][2])"
    );
    assert_eq!(crate::output(&source), "866669 866669.0 4.0 0.0 1.0 3.0");
}
