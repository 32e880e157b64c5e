//! Writes random loops over slices, single elements and small matrices, whose windows overlap and whose sizes change.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// An Int's text, and the greatest value that it can have.
#[derive(Clone)]
struct Count(String, usize);

fn fixed(count: usize) -> Count {
    Count(count.to_string(), count)
}

pub struct LoopGenerator {
    random: ChaCha8Rng,
    /// Whether all numbers are small and whole, so that no order of sums changes them.
    pub is_exact: bool,
    matrices: Vec<(String, [usize; 2])>,
    /// How many of the matrices are vars. The others are vals of the present block.
    vars: usize,
    counters: Vec<Count>,
    /// Whether an index is still to be written that leaves its matrix in some round.
    owes_error: bool,
    names: usize,
}

impl LoopGenerator {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let [n, m] =
            [[5, 9, 17, 33, 70, 150, 600], [3, 4, 6, 9, 17, 40, 130]].map(|sides| *sides.choose(&mut random).unwrap());
        let sizes = [[n, m], [n, m], [m, n], [n, 1], [n, 1], [1, m], [3, 1], [3, 1], [3, 3]];
        let matrices: Vec<_> = "ABCxyrpqT".chars().map(String::from).zip(sizes).collect();
        let (is_exact, owes_error) = (random.random_bool(0.7), random.random_bool(0.15));
        LoopGenerator { random, is_exact, vars: matrices.len(), matrices, counters: Vec::new(), owes_error, names: 0 }
    }

    /// Statements that set up the vars and change them, and an expression for a column of all their elements.
    pub fn program(&mut self) -> (String, String) {
        let mut lines = vec!["var s = 1.0".to_string()];
        let is_mixed = self.is_exact && self.random.random_bool(0.3);
        for (seed, (name, [rows, cols])) in self.matrices.clone().into_iter().enumerate() {
            let numbers = |rows, cols| format!("floor(rand({rows}, {cols}, -4, 5, seed = {seed}))");
            lines.push(match self.below(if is_mixed { 7 } else { 4 }) {
                0 => format!("var {name} = {}.t", numbers(cols, rows)),
                4 | 5 => format!("var {name} = f32({})", numbers(rows, cols)),
                6 => format!("var {name} = {} > 0", numbers(rows, cols)),
                _ => format!("var {name} = {}", numbers(rows, cols)),
            });
        }
        lines.push("val B0 = B".into());
        lines.extend((0..1 + self.below(3)).map(|_| self.looping(2)).collect::<Vec<_>>());
        let column = |name: &str| format!("f64(reshape({name}, {name}.rows * {name}.cols, 1))");
        let all: Vec<String> = self.matrices.iter().map(|matrix| column(&matrix.0)).chain([column("B0")]).collect();
        (lines.join("\n"), format!("[{}; s]", all.join("; ")))
    }

    fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn name(&mut self, letter: char) -> String {
        self.names += 1;
        format!("{letter}{}", self.names)
    }

    /// An Int from 0 to `most`.
    fn position(&mut self, most: usize) -> String {
        let fitting: Vec<Count> = self.counters.iter().filter(|counter| counter.1 <= most).cloned().collect();
        if let Some(Count(counter, greatest)) =
            self.counters.last().cloned().filter(|_| self.owes_error && self.below(8) == 0)
        {
            self.owes_error = false;
            return format!("{counter} + {most} - {}", greatest / 2);
        }
        match (self.below(12), fitting.is_empty()) {
            (0, _) => format!("floor(abs(s)) % {}", most + 1),
            (1, _) if !self.counters.is_empty() => {
                format!("{} * 3 % {}", self.pick(&self.counters.clone()).0, most + 1)
            }
            (2 | 3, _) | (_, true) => self.below(most + 1).to_string(),
            (choice, false) => {
                let Count(counter, greatest) =
                    if choice % 2 == 0 { self.pick(&fitting) } else { fitting[fitting.len() - 1].clone() };
                let offset = self.below(2.min(most - greatest) + 1);
                if choice == 4 { format!("{most} - {counter}") } else { format!("{counter} + {offset}") }
            }
        }
    }

    fn index(&mut self, Count(count, most): &Count, side: usize, may_be_int: bool) -> String {
        let (is_whole, first) = (*count == side.to_string(), self.position(side - most));
        match self.below(12) {
            _ if count == "1" && may_be_int => first,
            0..6 if is_whole => "..".into(),
            0 => format!("{side} - ({count}).."),
            1 => format!("{first} + {count} - 1..{first} - 1 by -1"),
            2 if 2 * most <= side => format!("0..2 * ({count}) by 2"),
            3 => format!("(arange(0, {count}) * 5 + 2) % {side}"),
            _ => format!("{first}..{first} + {count}"),
        }
    }

    fn part(&mut self, size: &[Count; 2], of_vars: bool) -> Option<String> {
        let known = &self.matrices[..if of_vars { self.vars } else { self.matrices.len() }];
        let fitting: Vec<_> =
            known.iter().filter(|own| size[0].1 <= own.1[0] && size[1].1 <= own.1[1]).cloned().collect();
        let (name, [rows, cols]) = fitting.choose(&mut self.random)?.clone();
        let is_whole = size[0].0 == rows.to_string() && size[1].0 == cols.to_string();
        Some(match (rows, cols) {
            _ if is_whole && self.below(4) > 0 => name,
            (2.., 1) if size[1].0 == "1" => format!("{name}[{}]", self.index(&size[0], rows, false)),
            (1, 2..) if size[0].0 == "1" => format!("{name}[{}]", self.index(&size[1], cols, false)),
            _ => format!(
                "{name}[{}, {}]",
                self.index(&size[0], rows, size[1].0 != "1"),
                self.index(&size[1], cols, true)
            ),
        })
    }

    fn side(&mut self, most: usize) -> Count {
        let varying = self.counters.last().filter(|counter| counter.1 < most).cloned();
        match (self.below(8), varying) {
            (0, Some(Count(counter, greatest))) => Count(format!("{counter} + 1"), greatest + 1),
            (1, Some(Count(counter, _))) => Count(format!("{most} - {counter}"), most),
            (2 | 3, _) => fixed(1),
            (4, _) => fixed(most.saturating_sub(2).max(1)),
            (5, _) => fixed(most.min(3)),
            _ => fixed(most),
        }
    }

    fn size(&mut self) -> [Count; 2] {
        let var = self.below(self.vars);
        self.matrices[var].1.map(|most| self.side(most))
    }

    fn bounded(&mut self, text: String) -> String {
        match self.below(4) {
            0 if self.is_exact => format!("(({text}) % 7)"),
            0 | 1 if !self.is_exact => format!("{}(0.3 * ({text}))", self.pick(&["tanh", "sin", "sigmoid"])),
            _ => format!("clamp({text}, -9, 9)"),
        }
    }

    fn factor(&mut self, size: &[Count; 2], depth: usize) -> String {
        let text = self.matrix(size, depth);
        self.bounded(text)
    }

    fn matrix(&mut self, size: &[Count; 2], depth: usize) -> String {
        let ([rows, cols], next) = (size, depth.saturating_sub(1));
        let (turned, column, row) = ([cols.clone(), rows.clone()], [rows.clone(), fixed(1)], [fixed(1), cols.clone()]);
        let is_square = rows.0 == "3" && cols.0 == "3";
        match if depth == 0 { 0 } else { self.below(16) } {
            0..3 => self.part(size, false).unwrap_or_else(|| format!("fill({}, {}, s)", rows.0, cols.0)),
            3 => format!("{}.t", self.matrix(&turned, next)),
            4 => format!("({} - {})", self.matrix(size, next), self.scalar(next)),
            5 => {
                let other = self.pick(&[size, &column, &row]).clone();
                format!("({} .* {})", self.factor(size, next), self.factor(&other, next))
            }
            6 if self.is_exact => format!("where({} > 0, {}, 2)", self.matrix(size, next), self.matrix(size, next)),
            6 => format!("(({} .^ 2 + 1) .^ {})", self.factor(size, next), self.pick(&["-1.5", "0.5", "-1"])),
            7 | 8 => {
                let inner = fixed(self.pick(&[1, 2, 3, 3, 9]));
                format!(
                    "({} * {})",
                    self.factor(&[rows.clone(), inner.clone()], next),
                    self.factor(&[inner, cols.clone()], next)
                )
            }
            9 if cols.0 == "1" => {
                format!("row_{}({})", self.pick(&["sum", "max"]), self.factor(&[rows.clone(), fixed(3)], next))
            }
            9 if rows.0 == "1" => {
                format!("col_{}({})", self.pick(&["sum", "min"]), self.factor(&[fixed(3), cols.clone()], next))
            }
            10 if rows.0 == "3" => {
                format!("[{}; {}]", self.matrix(&row, next), self.matrix(&[fixed(2), cols.clone()], next))
            }
            11 if is_square => format!("({} + 2 * eye(3))", self.matrix(size, next)),
            12 if rows.0 == "3" && !self.is_exact => {
                format!(
                    "solve({} + 30 * eye(3), {})",
                    self.factor(&[fixed(3), fixed(3)], next),
                    self.matrix(size, next)
                )
            }
            13 => format!("outer({}, {}, (a, b) => max(a, b))", self.matrix(&column, next), self.matrix(&row, next)),
            _ => {
                let other = self.pick(&[size, size, size, &column, &row]).clone();
                format!("({} {} {})", self.matrix(size, next), self.pick(&["+", "-"]), self.matrix(&other, next))
            }
        }
    }

    fn element(&mut self) -> String {
        let var = self.below(self.vars);
        match self.matrices[var].clone() {
            (name, [length, 1] | [1, length]) => format!("{name}[{}]", self.position(length - 1)),
            (name, [rows, cols]) => format!("{name}[{}, {}]", self.position(rows - 1), self.position(cols - 1)),
        }
    }

    fn scalar(&mut self, depth: usize) -> String {
        let size = self.size();
        match if depth == 0 { 0 } else { self.below(8) } {
            0..3 => self.element(),
            3 => "s".into(),
            4 => format!("dot({}, {})", self.factor(&size, depth - 1), self.factor(&size, depth - 1)),
            5 if !self.is_exact => format!("{}({})", self.pick(&["norm", "mean"]), self.matrix(&size, depth - 1)),
            5 | 6 => format!("{}({})", self.pick(&["sum", "max", "min"]), self.factor(&size, depth - 1)),
            _ => format!("max({}, {} - 1)", self.element(), self.scalar(depth - 1)),
        }
    }

    fn statement(&mut self, depth: usize) -> String {
        let size = self.size();
        match self.below(12) {
            0 if depth > 0 => self.looping(depth - 1),
            1 if depth > 0 => {
                format!("if {} % 3 == 1 {{\n{}\n}}", self.pick(&self.counters.clone()).0, self.block(depth - 1))
            }
            2 => format!("s = clamp({}, -9, 9)", self.scalar(2)),
            3 => format!("{} = clamp({} - {}, -9, 9)", self.element(), self.scalar(1), self.element()),
            4 if size.iter().all(|side| side.0 == side.1.to_string()) => {
                let (name, value) = (self.name('v'), self.matrix(&size, 1));
                self.matrices.push((name.clone(), size.map(|side| side.1)));
                format!("val {name} = {value}")
            }
            6 => {
                let (index, rows) = (self.name('k'), self.matrices[0].1[0]);
                self.counters.push(Count(index.clone(), rows - 1));
                let item = self.scalar(1);
                self.counters.pop();
                format!("x = stack({rows}, {index} => clamp({item}, -9, 9))")
            }
            5 => self.pick(&["(x, y) = (y, x)", "(p, q) = (q, p)", "(A, B) = (B, A)", "p = q"]).into(),
            _ => {
                let target = self.part(&size, true).unwrap();
                let value = match self.below(8) {
                    0 if target.contains('[') => "s".into(),
                    1 | 2 => self.matrix(&size, 0),
                    _ => self.factor(&size, 3),
                };
                let adds = value.starts_with("clamp") && self.below(2) == 0;
                format!("{target} {} {value}", if adds { self.pick(&["+=", "-="]) } else { "=" })
            }
        }
    }

    fn block(&mut self, depth: usize) -> String {
        let known = self.matrices.len();
        let lines: Vec<String> = (0..1 + self.below(4)).map(|_| self.statement(depth)).collect();
        self.matrices.truncate(known);
        lines.join("\n")
    }

    /// Rounds that change only their own line of A, or nearly so.
    fn line_by_line(&mut self, counter: &str, axis: usize) -> String {
        let length = self.matrices[0].1[1 - axis];
        let at = |line: &str, other: &str| {
            if axis == 0 { format!("A[{line}, {other}]") } else { format!("A[{other}, {line}]") }
        };
        let read = self.pick(&[counter.to_string(), counter.into(), "0".into(), "2".into(), format!("{counter} - 1")]);
        let (beside, inner) = (at(counter, "..").replace('A', "B"), self.name('j'));
        let element = |line: &str, other: &str| at(line, &format!("{inner}{other}"));
        match self.below(4) {
            3 => {
                let (own, shift) = (element(counter, ""), self.pick(&["", " - 1", " + 1"]));
                let (other, fixed) = (element(&read, shift), at(&read, &self.below(length).to_string()));
                format!(
                    "for {inner} in 1..{} {{\n{own} = min(max({other} - {own} + {fixed} * s, -9), 9)\n}}",
                    length - 1
                )
            }
            0 => format!(
                "{} = clamp({} - {beside} + {}, -9, 9)",
                at(counter, ".."),
                at(&read, ".."),
                self.element().replace('A', "B")
            ),
            1 => format!("{} += clamp({}, -2, 2)", at(counter, "1.."), at(&read, &format!("..{}", length - 1))),
            _ => {
                let (own, before, other) = (element(counter, ""), element(counter, " - 1"), element(&read, ""));
                format!(
                    "for {inner} in 1..{length} {{\n{own} = ({before} + {other} + {}) % 9\n}}",
                    self.scalar(0).replace('A', "B")
                )
            }
        }
    }

    /// Nothing but element-wise work on whole matrices, and scalars beside it.
    fn element_by_element(&mut self, counter: &str) -> String {
        let other = self.pick(&["x", "r", "B0", "s", counter]).to_string();
        let value = self.bounded(format!("A - where(B > 0, {other}, B + 1)"));
        let more =
            self.pick(&["", "s = clamp(s - 2, -9, 9)", "B = clamp(B - A, -9, 9)", "(A, B) = (B, A)", "B = A > B"]);
        format!("A = {value}\n{more}")
    }

    /// Windows of a few rows' distance, which are the same in every round.
    fn stencil(&mut self, counter: &str) -> String {
        let [rows, cols] = self.matrices[0].1;
        let statement = |_| {
            let (height, width) =
                (self.pick(&[rows - 2, rows - 2, rows - 1, rows, 1]), self.pick(&[cols - 2, cols, 1]));
            let base = if height == 1 { self.below(rows - 2) } else { 0 };
            let mut window = |names: &[&str]| {
                let (top, left) = (base + self.below((rows - height).min(2) + 1), self.below(cols - width + 1));
                format!("{}[{top}..{top} + {height}, {left}..{left} + {width}]", self.pick(names))
            };
            let [target, first, second, third] =
                [&["A", "B"][..], &["A", "B"], &["A", "B"], &["A", "B0"]].map(&mut window);
            match self.below(8) {
                0 => self
                    .pick(&["(A, B) = (B, A)", "B = A", "A = clamp(A - B + x, -9, 9)", "s = clamp(s - 2, -9, 9)"])
                    .into(),
                1 => format!("{target} = s"),
                _ => format!("{target} = ({first} + {second} - {third} + {counter}) % 7"),
            }
        };
        (0..3).map(statement).collect::<Vec<_>>().join("\n")
    }

    fn looping(&mut self, depth: usize) -> String {
        let (name, axis) = (self.name('i'), self.below(2));
        let is_by_lines = self.counters.is_empty() && self.below(3) == 0;
        let side = self.matrices[0].1[axis];
        let end =
            if is_by_lines { side } else { self.pick(&[3, 3, side - 1, 12]).min([24, 8, 3][self.counters.len()]) };
        let first = usize::from(is_by_lines);
        self.counters.push(Count(name.clone(), end - 1));
        let body = match self.below(6) {
            _ if is_by_lines => self.line_by_line(&name, axis),
            0 => self.element_by_element(&name),
            1 => self.stencil(&name),
            _ => self.block(depth),
        };
        self.counters.pop();
        match self.below(6) {
            0 => format!("for {name} in {end} - 1..{first} - 1 by -1 {{\n{body}\n}}"),
            1 => format!("for {name} in {first}..{end} by 2 {{\n{body}\n}}"),
            _ => format!("for {name} in {first}..{end} {{\n{body}\n}}"),
        }
    }
}
