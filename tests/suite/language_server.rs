//! `marlinc lsp`, as an editor sees it.

use std::io::BufReader;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use lsp_server::{Message, Notification, Request};
use lsp_types::Url;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Editor {
    server: Child,
    answers: BufReader<ChildStdout>,
    folder: TempDir,
    /// Of the document that was last opened.
    uri: Url,
    text: String,
}

impl Editor {
    fn with_files(files: &[(&str, &str)]) -> Editor {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_marlinc"));
        command.arg("lsp").env("XDG_STATE_HOME", folder.path().join(".state"));
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (answers, uri) =
            (BufReader::new(server.stdout.take().unwrap()), Url::from_file_path(folder.path()).unwrap());
        let mut editor = Editor { server, answers, folder, uri: uri.clone(), text: String::new() };
        editor.ask("initialize", json!({"capabilities": {}, "rootUri": uri})).unwrap();
        editor.tell("initialized", json!({}));
        editor
    }

    fn tell(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.into(), params)).write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn receive(&mut self) -> Value {
        json!(Message::read(&mut self.answers).unwrap().expect("the server has ended"))
    }

    fn ask(&mut self, method: &str, params: Value) -> Result<Value, String> {
        Message::from(Request::new(1.into(), method.into(), params))
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
        let answer = std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == 1).unwrap();
        answer["error"]["message"].as_str().map_or(Ok(answer["result"].clone()), |message| Err(message.into()))
    }

    /// Each error as `LINE: message`.
    fn errors(&mut self) -> Vec<String> {
        let uri = self.uri.to_string();
        let news = std::iter::repeat_with(|| self.receive()).find(|message| message["params"]["uri"] == *uri).unwrap();
        let line =
            |error: &Value| format!("{}: {}", error["range"]["start"]["line"], error["message"].as_str().unwrap());
        news["params"]["diagnostics"].as_array().unwrap().iter().map(line).collect()
    }

    fn open(&mut self, name: &str, text: &str) -> Vec<String> {
        (self.uri, self.text) = (Url::from_file_path(self.folder.path().join(name)).unwrap(), text.into());
        self.tell(
            "textDocument/didOpen",
            json!({"textDocument": {"uri": self.uri, "languageId": "marlin", "version": 1, "text": text}}),
        );
        self.errors()
    }

    /// Asks about the place of the `|` in a piece of the text.
    fn at(&mut self, method: &str, piece: &str, mut params: Value) -> Result<Value, String> {
        let before = &self.text[..self.text.find(&piece.replace('|', "")).unwrap() + piece.find('|').unwrap()];
        let position = json!({"line": before.matches('\n').count(), "character": before.rsplit('\n').next().unwrap().encode_utf16().count()});
        (params["textDocument"], params["position"]) = (json!({"uri": self.uri}), position);
        self.ask(&format!("textDocument/{method}"), params)
    }

    fn hover(&mut self, piece: &str) -> String {
        self.at("hover", piece, json!({})).unwrap()["contents"]["value"].as_str().unwrap_or("").into()
    }

    fn completions(&mut self, piece: &str) -> Vec<String> {
        let items = self.at("completion", piece, json!({})).unwrap();
        items.as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap().into()).collect()
    }

    /// Each as `FILE:LINE:COLUMN`.
    fn renamed(&mut self, piece: &str, name: &str) -> Result<Vec<String>, String> {
        let edit = self.at("rename", piece, json!({"newName": name}))?;
        let files = edit["changes"].as_object().unwrap().iter();
        let mut places: Vec<String> =
            files.flat_map(|(uri, edits)| edits.as_array().unwrap().iter().map(|edit| place(uri, edit))).collect();
        places.sort();
        Ok(places)
    }

    fn end(mut self) {
        self.ask("shutdown", Value::Null).unwrap();
        self.tell("exit", Value::Null);
        assert!(self.server.wait().unwrap().success());
    }
}

fn place(uri: &str, ranged: &Value) -> String {
    let start = &ranged["range"]["start"];
    format!("{}:{}:{}", uri.rsplit('/').next().unwrap(), start["line"], start["character"])
}

fn everything() -> Value {
    json!({"range": {"start": {"line": 0, "character": 0}, "end": {"line": 100_000, "character": 0}}})
}

#[test]
fn shapes_show_on_hover_and_as_hints_also_beyond_ascii() {
    let mut editor = Editor::with_files(&[]);
    let text = "val s = \"😀é\"; val größe = f32(ones(3, 4))\r\n/// Twice *it*.\ndef twice(A) = 2 * A\n\
        var grown = twice(größe.t * größe)\nfor i in 0..3 { grown = [grown; grown] }\nprint(twice(eye(2)), s)";
    assert_eq!(editor.open("a.marlin", text), [""; 0]);
    assert!(editor.hover("grö|ße =").contains("größe: Matrix 3×4 f32"));
    assert!(editor.hover(".t |* größe").contains("Matrix 4×4 f32"));
    assert!(editor.hover("[gro|wn;").contains("?×4"), "a loop's first guess does not show");
    assert!(editor.hover("2 * |A").contains("Matrix 4×4 f32 or Matrix 2×2 f64 sparse"));
    assert!(editor.hover("= tw|ice").contains("twice(A)\n```\nTwice \\*it\\*."));
    assert!(editor.hover("e|ye").contains("The sparse identity matrix."));
    let hints = editor.at("inlayHint", "|val s", everything()).unwrap();
    assert_eq!(
        (&hints[0]["label"], &hints[0]["position"]),
        (&json!(": 3×4 f32"), &json!({"line": 0, "character": 24}))
    );
    editor.end();
}

#[test]
fn a_half_written_line_hides_no_other_error_and_causes_none() {
    let mut editor = Editor::with_files(&[]);
    let halves = [
        "val h =",
        "val h = A *",
        "val h = solve(A,",
        "val h = [1, 2;",
        "val h = \"open",
        "val h = A.",
        "val h",
        "val (h, ",
        "def h(x) = x +",
        "def h(x",
        "var h = f(1 +, x => { x })",
    ];
    for half in halves {
        for (start, end) in [("", ""), ("def g(B) {", "B }"), ("for i in 0..3 {", "}")] {
            let errors = editor
                .open("a.marlin", &format!("val A = ones(3, 2)\n{start}\n{half}\nval k = h\nprint(A * A)\n{end}"));
            let (shapes, others): (Vec<_>, Vec<_>) =
                errors.iter().partition(|error| error.contains("cannot multiply 3×2 by 3×2"));
            // A function that nothing calls cannot rely on the shape of a value outside it.
            assert_eq!(
                (shapes.len(), others.len()),
                (usize::from(!start.starts_with("def")), 1),
                "{half} in {start}: {errors:?}"
            );
        }
    }
    for head in
        ["for i in 0.. {", "if A.rows > {", "while {", "for i in 0..", "for i", "if true { print(1) } else if {"]
    {
        let errors = editor.open("a.marlin", &format!("val A = ones(3, 2)\n{head}\n  print(1)\n}}\nprint(A * A)"));
        assert!(errors.iter().any(|error| error.starts_with("4: cannot multiply")), "{head}: {errors:?}");
    }
    let change = json!({"range": {"start": {"line": 1, "character": 0}, "end": {"line": 4, "character": 7}}, "text": "print(A.t"});
    editor.tell(
        "textDocument/didChange",
        json!({"textDocument": {"uri": editor.uri, "version": 2}, "contentChanges": [change]}),
    );
    assert_eq!(editor.errors(), [""; 0]);
    editor.end();
}

#[test]
fn it_reads_headers_and_runs_nothing() {
    let header = "%%MatrixMarket matrix array real general\n500 7\nwhat follows is never read";
    let mut editor = Editor::with_files(&[("X.mtx", header)]);
    let out = editor.folder.path().join("out.csv");
    let errors = editor.open(
        "a.marlin",
        &format!("val X = read(\"X.mtx\")\nwrite({out:?}, X); print(X * X)\nval Y = read(\"X.mtx\")\nprint(Y * Y)"),
    );
    assert!(matches!(&errors[..], [only] if only.starts_with("1: cannot multiply 500×7 by 500×7")), "{errors:?}");
    assert!(!out.exists());
    editor.end();
}

#[test]
fn completion_and_signatures_know_the_scope() {
    let mut editor = Editor::with_files(&[]);
    let text = "val net = (weights = ones(2, 2), bias = 1)\ndef f(inner, rate = 0.1) {\n  val local = inner +\n}\nval a = net.\n\
        val b = f(net.bias, \nval c = net.weights.solve(\nval later = 1 // remark";
    editor.open("a.marlin", text);
    let has = |items: Vec<String>, wanted: [&str; 3]| wanted.map(|name| items.iter().any(|item| item == name));
    assert_eq!(has(editor.completions("inner +|"), ["inner", "net", "later"]), [true, true, false]);
    assert_eq!(has(editor.completions("a = net.|"), ["weights", "sum", "inner"]), [true, true, false]);
    assert_eq!(has(editor.completions("net.bias, |"), ["rate = ", "pagerank", "a"]), [true; 3]);
    assert_eq!(editor.completions("rem|ark"), [""; 0]);
    let help = editor.at("signatureHelp", "net.bias, |", json!({})).unwrap();
    assert_eq!(
        (&help["signatures"][0]["label"], &help["activeParameter"]),
        (&json!("f(inner, rate = 0.1)"), &json!(1))
    );
    assert_eq!(help["signatures"][0]["parameters"][1]["label"], json!([9, 19]));
    assert_eq!(editor.at("signatureHelp", "solve(|", json!({})).unwrap()["activeParameter"], 1);
    editor.open("b.marlin", "def h(p) = p.inner.\nval r = h((inner = (deep = 1)))\nval q = map([1], element => ele");
    assert!(
        editor.completions("p.inner.|").contains(&"deep".into())
            && editor.completions("=> ele|").contains(&"element".into())
    );
    editor.open("a.marlin", text);
    let outline = editor.at("documentSymbol", "|val", json!({})).unwrap();
    assert_eq!([&outline[1]["name"], &outline[1]["children"][0]["name"], &outline[5]["name"]], ["f", "local", "later"]);
    editor.end();
}

#[test]
fn names_are_followed_and_renamed_across_files() {
    let library = "def scale(A: Matrix[n, n], by = 2) = by * A / n";
    let mut editor =
        Editor::with_files(&[("lib.marlin", library), ("other.marlin", "import \"lib.marlin\"\nprint(scale([1]))")]);
    let text = "import \"lib.marlin\"\nval sum = sum([1].scale(by = 3))\nval p = (scale = sum)\nvar x = p.scale\nx += sum([2])\nprint(\"{x}\")";
    assert_eq!(editor.open("a.marlin", text), [""; 0]);
    let found = editor.at("definition", "].sca|le", json!({})).unwrap();
    assert_eq!(place(found["uri"].as_str().unwrap(), &found), "lib.marlin:0:4");
    let found = editor.at("definition", "+= s|um", json!({})).unwrap();
    let standard =
        std::fs::read_to_string(Url::parse(found["uri"].as_str().unwrap()).unwrap().to_file_path().unwrap()).unwrap();
    assert!(
        standard
            .lines()
            .nth(found["range"]["start"]["line"].as_u64().unwrap() as usize)
            .unwrap()
            .starts_with("def sum(")
    );
    let uses = editor.at("references", "var |x", json!({"context": {"includeDeclaration": false}})).unwrap();
    assert_eq!(uses.as_array().unwrap().len(), 2);

    assert_eq!(editor.renamed("].sca|le", "times").unwrap(), ["a.marlin:1:18", "lib.marlin:0:4", "other.marlin:1:6"]);
    assert_eq!(editor.renamed("(b|y", "factor").unwrap(), ["a.marlin:1:24", "lib.marlin:0:27", "lib.marlin:0:37"]);
    assert_eq!(editor.renamed("val s|um", "total").unwrap(), ["a.marlin:1:4", "a.marlin:2:17"]);
    for (piece, name, reason) in [("var |x", "if", "cannot be a name"), ("+= s|um", "s", "standard library")] {
        assert!(editor.renamed(piece, name).unwrap_err().contains(reason));
    }

    assert!(editor.renamed("].sca|le", "sum").unwrap_err().contains("would change the meaning"));

    let importer = editor.uri.clone();
    editor.open("lib.marlin", "def scale(A, by) = ones(2, 3) * A");
    editor.uri = importer;
    editor.tell("textDocument/didSave", json!({"textDocument": {"uri": editor.uri}}));
    assert!(
        editor.errors()[0].contains("lib.marlin:1:20: cannot multiply 2×3 by 1×1"),
        "what is open counts, not what is saved"
    );
    editor.end();
}

#[test]
fn a_rename_that_could_change_a_result_is_refused() {
    let mut editor = Editor::with_files(&[("user.marlin", "import \"a.marlin\"\nprint(sum([1, 2]))")]);
    let cases = [
        ("def f|oo(x) = x + 1", "sum"),
        ("def f|oo(r) = 100; val r = (a = 1, b = 2); print(r.foo)", "a"),
        ("def |f(x) = 7; def g(f) = f(2); print(g(1), g(x => x))", "h"),
        ("def |a(r) = 100; def g(r) = r.a; print(g((a = 1, b = 2)), g(3))", "h"),
        ("def f(x, sc|ale = 1) = x * scale; val g = f; print(g(2, scale = 3))", "h"),
        ("val (|a, b) = (1, 2)", "b"),
    ];
    for (text, name) in cases {
        assert_eq!(editor.open("a.marlin", &text.replace('|', "")), [""; 0]);
        assert!(editor.renamed(text, name).is_err(), "{text}");
    }
    editor.end();
}

#[test]
fn it_survives_every_prefix_of_the_examples() {
    let examples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut editor = Editor::with_files(&[]);
    for path in examples.filter(|path| path.extension().is_some_and(|ending| ending == "marlin")) {
        let text = std::fs::read_to_string(&path).unwrap();
        // Without optimization, all of them would take minutes.
        for (end, _) in text.char_indices().step_by(if cfg!(debug_assertions) { 37 } else { 1 }) {
            editor.open("a.marlin", &text[..end]);
            let position = json!({"line": text[..end].matches('\n').count(), "character": 1000});
            let method =
                ["hover", "signatureHelp", "definition", "inlayHint", "documentSymbol", "hover", "completion"][end % 7];
            let params =
                json!({"textDocument": {"uri": editor.uri}, "position": position, "range": everything()["range"]});
            editor
                .ask(&format!("textDocument/{method}"), params)
                .unwrap_or_else(|error| panic!("{error}: {}", &text[..end]));
        }
        assert_eq!(editor.open("a.marlin", &text), [""; 0]);
    }
    editor.end();
}
