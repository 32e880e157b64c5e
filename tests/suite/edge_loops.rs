//! Every kind of edge loop must give what a plain loop over the edges gives, on random graphs and bodies.

use marlin::{PushKind, Script};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{count, printed};

struct Bodies(ChaCha8Rng);

impl Bodies {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices.choose(&mut self.0).unwrap().to_string()
    }

    /// Whole numbers, so that sums are exact in any order.
    fn number(&mut self, depth: usize) -> String {
        let end = self.pick(&["u", "v"]);
        if depth == 0 {
            let atoms = [
                "w",
                "3",
                "step",
                "E",
                "a[E]",
                "b[E]",
                "x[E]",
                "M[E, 1]",
                "M[E, step]",
                "M[2, 0]",
                "x[to[E]]",
                "S[u, v]",
                "row[E]",
            ];
            return self.pick(&atoms).replace('E', &end);
        }
        let (p, q) = (self.number(depth - 1), self.number(depth - 1));
        match self.0.random_range(0..8) {
            0 => format!("({p} + {q})"),
            1 => format!("({p} - {q})"),
            2 => format!("({p} * {q} % 7)"),
            3 => format!("min({p}, {q})"),
            4 => format!("(if {} {{ {p} }} else {{ {q} }})", self.test(depth - 1)),
            5 => format!("early({p}, {q})"),
            6 => format!("div(int({p}), 3)"),
            _ => p,
        }
    }

    fn test(&mut self, depth: usize) -> String {
        let simple = format!("{} {} {}", self.number(0), self.pick(&["<", "!=", ">="]), self.number(0));
        if depth == 0 { simple } else { format!("({simple} {} {})", self.pick(&["&&", "||"]), self.test(depth - 1)) }
    }

    /// The updated vectors are written in capitals.
    fn statement(&mut self, operators: &[&[&str]; 2], depth: usize) -> String {
        if depth > 0 && self.0.random_bool(0.4) {
            let (test, then) = (self.test(1), self.statement(operators, depth - 1));
            let otherwise = if self.0.random_bool(0.5) {
                format!(" else {{ {} }}", self.statement(operators, depth - 1))
            } else {
                String::new()
            };
            return format!("if {test} {{ {then} }}{otherwise}");
        }
        let (vector, depth) = (self.0.random_range(0..2), self.0.random_range(0..3));
        format!(
            "{}[{}] {} {}",
            ["A_", "B_"][vector],
            self.pick(&["u", "v", "v"]),
            self.pick(operators[vector]),
            self.number(depth)
        )
    }

    /// Prints `true` after each of three passes if the two ways agree.
    fn program(&mut self) -> String {
        let kinds: [&[&str]; 3] = [&["+=", "-="], &["min="], &["max="]];
        let operators = [0, 1].map(|_| *kinds.choose(&mut self.0).unwrap());
        let body = match self.0.random_range(0..4) {
            0 => format!("{{ A_[v] min= {} }}", self.pick(&["-step - 2", "x[v] - 9"])),
            count => {
                format!("{{ {} }}", (0..count).map(|_| self.statement(&operators, 2)).collect::<Vec<_>>().join("; "))
            }
        };
        let n = self.0.random_range(3..90);
        let matrix = self.pick(&["S", "S != 0", "S .* (arange(0, n).t < 4)"]);
        let graph = self.pick(&["graph(W)", "undirected(graph(W), repeats = \"max\")"]);
        let frontier = self.pick(&["", "from chosen", "from sample(n, 0)", "from [find(chosen); find(chosen)]"]);
        let chosen = if frontier.is_empty() {
            "x == x"
        } else if frontier.contains("sample") {
            "x != x"
        } else {
            "(x + step) % 3 != 0"
        };
        let start = self.pick(&["", "f32", "t"]);
        format!(
            "def early(p, q) {{
               if p > q {{ if p > 2 {{ return q }} }}
               p + 1
             }}
             val n = {n}
             val S = ceil(rand(n, n, 0, 4, density = 0.2))
             val W = {matrix}
             val G = {graph}
             val (sources, targets, weights) = entries(adjacency(G))
             val (x, M, to, row) = (round(9 * rand(n, 1)), f32(round(9 * rand(3, n))).t, sample(n, n), round(9 * rand(1, n)))
             var (a, b) = ({start}(round(9 * rand(n, 1))), round(9 * rand(n, 1)))
             var (plain_a, plain_b) = (a, b)
             for step in 0..3 {{
               val chosen = {chosen}
               val changed = push (u, v, w) in G {frontier} {pushed}
               val same = {{
                 def plain(a, b) {{
                   var (A_, B_) = (a, b)
                   for edge in 0..sources.rows {{
                     val (u, v, w) = (int(sources[edge]), int(targets[edge]), weights[edge])
                     if chosen[u] != 0 {body}
                   }}
                   (A_, B_)
                 }}
                 val (new_a, new_b) = plain(plain_a, plain_b)
                 val moved = find(reshape(new_a != plain_a, n, 1) || new_b != plain_b)
                 (plain_a, plain_b) = (new_a % 11, new_b - round(mean(new_b)))
                 moved.rows == changed.rows && all(moved == changed)
               }}
               (a, b) = (a % 11, b - round(mean(b)))
               print(same && all(a == plain_a) && all(b == plain_b) && argmax(b) == argmax(plain_b))
             }}",
            pushed = body.replace("A_", "a").replace("B_", "b"),
        )
    }
}

#[test]
fn every_kind_agrees_with_a_plain_loop() {
    for seed in 0..std::env::var("MARLIN_PROGRAMS").map_or(150, |text| text.parse().unwrap()) {
        let source = Bodies(ChaCha8Rng::seed_from_u64(seed)).program();
        for (kind, name) in PushKind::NAMES {
            let script = Script::new(&source).seed(seed).push(kind).threads(count(1 + seed as usize % 5));
            let script = if seed % 3 == 0 { script } else { script.hubs(seed as usize % 7) };
            let in_parts = (seed as usize + kind as usize).is_multiple_of(PushKind::NAMES.len());
            let script = if in_parts { script.split(count(2 + seed as usize % 3)) } else { script };
            let text = printed(&script).unwrap_or_else(|error| error.to_string());
            assert_eq!(text, "true\n".repeat(3), "program {seed} as {name}:\n{source}");
        }
    }
}
