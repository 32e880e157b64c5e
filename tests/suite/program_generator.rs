//! Writes random programs that are well-shaped, and whose results barely depend on the order of sums.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    /// Whole numbers that even f32 holds exactly, so that comparisons and `floor` can be used.
    Exact,
    /// As `Exact` with nan and inf, but without products, whose reordering may move those.
    NotFinite,
    /// Any f64 numbers, through smooth functions only.
    Smooth,
}

/// Source text, and a bound on its finite magnitudes that holds in whatever order it is computed.
#[derive(Clone)]
struct Expr(String, f64);

struct Variable {
    name: String,
    size: (usize, usize),
    bound: f64,
    is_var: bool,
}

pub struct Generator {
    random: ChaCha8Rng,
    pub flavour: Flavour,
    sizes: [usize; 4],
    variables: Vec<Variable>,
    counters: Vec<String>,
    names_made: usize,
    /// The argument of the function being written for `grad`, which must have no kinks and no fresh random numbers.
    argument: Option<(usize, usize)>,
}

const VAR_BOUND: f64 = 9.0;
const MOST_CELLS: usize = 60_000;

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let flavour =
            *[Flavour::Exact, Flavour::Exact, Flavour::NotFinite, Flavour::Smooth].choose(&mut random).unwrap();
        let mut size = |choices: &[usize]| *choices.choose(&mut random).unwrap();
        let sizes = [
            1,
            size(&[0, 2, 2, 3, 3, 5, 8]),
            size(&[4, 7, 16, 17, 33, 65]),
            size(&[6, 9, 40, 70, 130, 515, 1100, 2100]),
        ];
        Generator { random, flavour, sizes, variables: Vec::new(), counters: Vec::new(), names_made: 0, argument: None }
    }

    /// The source, and the names of its outputs.
    pub fn program(&mut self) -> (String, Vec<String>) {
        let lines: Vec<String> = (0..self.random.random_range(2..10)).map(|_| self.statement(2)).collect();
        let names =
            self.variables.iter().rev().enumerate().filter(|(age, _)| *age == 0 || self.random.random_bool(0.4));
        (lines.join("\n"), names.map(|(_, variable)| variable.name.clone()).collect())
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    /// A size that makes no huge matrix with any of the others.
    fn size_beside(&mut self, others: &[usize]) -> usize {
        let largest = others.iter().copied().max().unwrap_or(1);
        self.pick(&self.sizes.into_iter().filter(|&size| size == 1 || size * largest <= MOST_CELLS).collect::<Vec<_>>())
    }

    fn any_size(&mut self) -> (usize, usize) {
        let rows = self.size_beside(&[]);
        (rows, self.size_beside(&[rows]))
    }

    fn fresh_name(&mut self, stem: &str) -> String {
        self.names_made += 1;
        format!("{stem}{}", self.names_made)
    }

    fn statement(&mut self, nesting: usize) -> String {
        let vars: Vec<_> =
            self.variables.iter().filter(|known| known.is_var).map(|var| (var.name.clone(), var.size)).collect();
        match self.random.random_range(0..14) {
            12 => self.edge_loop(),
            13 if self.flavour == Flavour::Smooth => self.derivative(),
            0..=2 if !vars.is_empty() => {
                let (name, (rows, cols)) = self.pick(&vars);
                format!("{name} = {}", self.within((rows, cols), 3, VAR_BOUND).0)
            }
            3..=4 if vars.len() > 1 && self.random.random_bool(0.5) => {
                // Plain copies and swaps make vars share their memory.
                let (name, size) = self.pick(&vars);
                let (other, _) = self.pick(&vars.iter().filter(|var| var.1 == size).collect::<Vec<_>>());
                self.pick(&[format!("{name} = {other}"), format!("({name}, {other}) = ({other}, {name})")])
            }
            3..=4 if !vars.is_empty() => {
                let (name, size) = self.pick(&vars);
                self.update(&name, size)
            }
            5..=7 if !vars.is_empty() && nesting > 0 => self.control(nesting),
            9 if !vars.is_empty() => {
                let ((original, size), name) = (self.pick(&vars), self.fresh_name("m"));
                self.variables.push(Variable { name: name.clone(), size, bound: VAR_BOUND, is_var: true });
                format!("var {name} = {original}")
            }
            8 if !self.variables.is_empty() => format!("assert({} != 0.12345 && now() >= 0)", self.scalar(2).0),
            choice => {
                let (is_var, size, name) = (choice % 2 == 0 || vars.is_empty(), self.any_size(), self.fresh_name("m"));
                let value = if is_var { self.within(size, 2, VAR_BOUND) } else { self.matrix(size, 4) };
                self.variables.push(Variable {
                    name: name.clone(),
                    size,
                    bound: if is_var { VAR_BOUND } else { value.1 },
                    is_var,
                });
                format!("{} {name} = {}", if is_var { "var" } else { "val" }, value.0)
            }
        }
    }

    /// A `push` in a loop, with formulas before and after it, which see its vector in whatever order it is kept.
    fn edge_loop(&mut self) -> String {
        let (vertices, name) = (self.pick(&self.sizes.map(|size| size.clamp(1, 130))), self.fresh_name("m"));
        let [weights, read, start] =
            [(vertices, vertices), (vertices, 1), (vertices, 1)].map(|size| self.within(size, 1, VAR_BOUND).0);
        let graph = format!("graph({weights} .* (rand({vertices}, {vertices}) < 1 ./ arange(1, {vertices} + 1).t))");
        let frontier = self.pick(&["".to_string(), format!("from rand({vertices}, 1) < 0.5")]);
        let update = format!("{name}[{}] {}", self.pick(&["u", "v", "v"]), self.pick(&["+=", "-=", "min=", "max="]));
        let value = self.pick(&["x[u] * w", "x[v] + 1", "@[u]", "w - @[v]"]).replace('@', &name);
        self.variables.push(Variable { name: name.clone(), size: (vertices, 1), bound: VAR_BOUND, is_var: true });
        let (shrunk, then) = (self.shrunk(Expr(name.clone(), f64::MAX)).0, self.within((vertices, 1), 2, VAR_BOUND).0);
        let bounding = if self.flavour == Flavour::Smooth { "/ 2" } else { "% 7" };
        format!(
            "var {name} = {start}\n{{\nval (G, x) = ({graph}, {read})\nfor pass in 0..3 {{\n\
             push (u, v, w) in G {frontier} {{ {update} {value} }}\n{name} = {shrunk}\n{name} = ({name} + {then}) {bounding}\n}}\n}}"
        )
    }

    /// A `grad`, which the script itself checks against a central difference.
    fn derivative(&mut self) -> String {
        let (size @ (rows, cols), inner, name) = (self.any_size(), self.any_size(), self.fresh_name("m"));
        let point = self.within(size, 1, VAR_BOUND).0;
        self.argument = Some(size);
        let (step, end) = (self.within(size, 2, 3.0).0, self.within(inner, 3, 30.0).0);
        self.argument = None;
        self.variables.push(Variable { name: name.clone(), size, bound: 1.0, is_var: false });
        let rounds = self.random.random_range(0..3);
        format!(
            "val {name} = {{\ndef f(start) {{\nvar x = start\nfor turn in 0..{rounds} {{ x = {step} }}\n\
             sum(sin({end})) + sum(x .* x)\n}}\nval (at, by) = (dense({point}), 1e-7 * randn({rows}, {cols}))\n\
             val (value, slope) = grad(f, at)\nval change = (f(at + by) - f(at - by)) / 2\n\
             assert(abs(dot(slope, by) - change) <= 1e-10 * norm(slope) + 1e-13 * (abs(value) + {}), \"wrong slope\")\n\
             slope / (1 + norm(slope))\n}}",
            30 * inner.0 * inner.1 + 100
        )
    }

    fn update(&mut self, name: &str, (rows, cols): (usize, usize)) -> String {
        let (height, width) = (self.size_beside(&[rows, cols]).min(rows), self.size_beside(&[rows, cols]).min(cols));
        let target = format!("{name}[{}, {}]", self.index(rows, height), self.index(cols, width));
        let size = self.pick(&[(height, width), (height, width), (1, width), (height, 1)]);
        let value = self.within(size, 2, VAR_BOUND);
        match self.random.random_range(0..4) {
            0 => format!("{target} += {}\n{name} = {}", value.0, self.shrunk(Expr(name.into(), f64::MAX)).0),
            1 if rows * cols > 0 => format!("{name}[{}, {}] = {}", rows / 2, cols - 1, self.pick(&[0, 0, 1, -3])),
            _ => format!("{target} = {}", value.0),
        }
    }

    fn control(&mut self, nesting: usize) -> String {
        let (known, counters) = (self.variables.len(), self.counters.len());
        let head = if self.random.random_bool(0.7) || self.flavour == Flavour::Smooth {
            let counter = self.fresh_name("i");
            self.counters.push(counter.clone());
            format!("for {counter} in 0..{}", self.random.random_range(0..4))
        } else {
            format!("if {} > 0", self.scalar(2).0)
        };
        let mut body: Vec<String> = (0..self.random.random_range(1..4)).map(|_| self.statement(nesting - 1)).collect();
        if let Some(counter) = self.counters.last().cloned().filter(|_| self.random.random_bool(0.2)) {
            body.insert(body.len() / 2, format!("if {counter} == 1 {{ {} }}", self.pick(&["break", "continue"])));
        }
        self.variables.truncate(known);
        self.counters.truncate(counters);
        format!("{head} {{\n{}\n}}", body.join("\n"))
    }

    /// An index that picks `count` of `size` positions, and never picks a single Float.
    fn index(&mut self, size: usize, count: usize) -> String {
        let start = self.random.random_range(0..=size.saturating_sub(count));
        match self.random.random_range(0..6) {
            0..=1 if count == size => "..".into(),
            0 if count < size && !self.counters.is_empty() => {
                let start = format!("{} % {}", self.counters[0], size - count + 1);
                format!("{start}..{start} + {count}")
            }
            1 if count <= size => format!("{}..", size - count),
            2 if count <= size => format!("arange(0, {size}) >= {}", size - count),
            3 if count <= size => format!("{start}..{}", start + count),
            4 if 2 * count <= size => format!("1..{} by 2", 2 * count),
            4 if count <= size => format!("{0} - 1..{start} - 1 by -1", start + count),
            _ => format!("(arange(0, {count}) * {} + {start}) % {}", self.pick(&[1, 2, 7]), size.max(1)),
        }
    }

    fn shrunk(&mut self, value: Expr) -> Expr {
        match self.flavour {
            Flavour::Smooth => Expr(format!("tanh({})", value.0), 1.0),
            _ if self.random.random_bool(0.5) => Expr(format!("({} % 7)", value.0), 7.0),
            _ => Expr(format!("clamp({}, -5, 6)", value.0), 6.0),
        }
    }

    fn within(&mut self, size: (usize, usize), depth: usize, bound: f64) -> Expr {
        let value = self.matrix(size, depth);
        if value.1 > bound { self.shrunk(value) } else { value }
    }

    fn limit(&self) -> f64 {
        if self.flavour == Flavour::Smooth { 2e4 } else { 4e6 }
    }

    fn scalar(&mut self, depth: usize) -> Expr {
        match self.random.random_range(0..6) {
            0 if depth > 0 => {
                let (rows, cols) = self.any_size();
                let inner = self.within((rows, cols), depth, self.limit() / (rows * cols).max(1) as f64);
                let reductions: &[_] =
                    if rows * cols == 0 || self.argument.is_some() { &["sum"] } else { &["sum", "sum", "max", "min"] };
                Expr(format!("{}({})", self.pick(reductions), inner.0), inner.1 * (rows * cols).max(1) as f64)
            }
            1 if depth > 0 => {
                let (rows, cols) = self.any_size();
                let inner = self.matrix((rows.max(1), cols.max(1)), depth);
                Expr(format!("{}[{}, {}]", inner.0, rows / 2, cols / 3), inner.1)
            }
            2 if !self.counters.is_empty() => Expr(format!("({} - 1)", self.pick(&self.counters.clone())), 2.0),
            _ => Expr(self.pick(&["0", "1", "2", "(-1)", "3.0"]).into(), 3.0),
        }
    }

    fn leaf(&mut self, (rows, cols): (usize, usize)) -> Expr {
        if let Some((height, width)) = self.argument.filter(|size| size.0 * size.1 > 0 && self.random.random_bool(0.6))
        {
            let part = format!("x[arange(0, {rows}) % {height}, arange(0, {cols}) % {width}]");
            return Expr(if (rows, cols) == (height, width) { "x".into() } else { part }, VAR_BOUND);
        }
        let fitting = self.variables.iter().filter_map(|known| match known.size {
            size if size == (rows, cols) => Some(Expr(known.name.clone(), known.bound)),
            size if size == (cols, rows) => Some(Expr(format!("{}.t", known.name), known.bound)),
            _ => None,
        });
        let fitting: Vec<Expr> = fitting.collect();
        if !fitting.is_empty() && self.random.random_bool(0.7) {
            return self.pick(&fitting);
        }
        let seed = self.pick(&["", ", seed = 1", ", seed = 2"][usize::from(self.argument.is_some())..]);
        let (whole, density) =
            (if self.flavour == Flavour::Smooth { "" } else { "round" }, self.pick(&[0.01, 0.1, 0.5]));
        let dense = format!("{whole}(rand({rows}, {cols}, -3, 3{seed}))");
        let text = match self.random.random_range(0..12) {
            0..=1 => format!("sparse({whole}(rand({rows}, {cols}, -3, 3, {density}{seed})))"),
            2 if cols > 0 => format!("one_hot(sample({cols}, {rows}, true{seed}), {cols})"),
            3 if rows > 0 => format!("one_hot(sample({rows}, {cols}, true{seed}), {rows}).t"),
            4..=5 if rows == cols => format!("diag({whole}(rand({rows}, 1, -3, 3{seed})))"),
            6 => format!("fill({rows}, {cols}, {})", self.pick(&[0, 1, 2])),
            7..=8 if self.flavour == Flavour::NotFinite => {
                format!("where(rand({rows}, {cols}) < 0.1, {}, {dense})", self.pick(&["nan", "inf"]))
            }
            7 if self.flavour == Flavour::Exact => format!("f32({dense})"),
            9..=10 if self.flavour == Flavour::Smooth && rows == cols && rows < 70 => {
                format!("inverse({dense} + {} * eye({rows}))", 4 * rows)
            }
            _ => dense,
        };
        Expr(text, 3.0)
    }

    fn matrix(&mut self, size: (usize, usize), depth: usize) -> Expr {
        if depth == 0 {
            return self.leaf(size);
        }
        let made = match self.random.random_range(0..20) {
            0..=5 if self.flavour != Flavour::NotFinite => Some(self.product(size, depth - 1)),
            0..=10 => Some(self.cells(size, depth - 1)),
            11..=12 => self.reduction(size, depth - 1),
            13..=17 => self.rearranged(size, depth - 1),
            _ => None,
        };
        made.filter(|made| made.1 <= self.limit()).unwrap_or_else(|| self.leaf(size))
    }

    fn product(&mut self, (rows, cols): (usize, usize), depth: usize) -> Expr {
        let inner = self.size_beside(&[rows, cols]);
        let a = self.within((rows, inner), depth, self.limit().sqrt());
        let room = self.limit() / 4.0 / a.1 / inner.max(1) as f64;
        let (b, c) = (self.within((inner, cols), depth, room), self.leaf((inner, cols)));
        let bound = |other: f64| a.1 * other * inner.max(1) as f64;
        match self.random.random_range(0..8) {
            0 if !a.0.contains("rand") => Expr(format!("({0} * {1} - {0} * {2})", a.0, b.0, c.0), bound(b.1 + c.1)),
            1 => Expr(format!("(2 * ({} / 2 * {}))", a.0, b.0), 2.0 * bound(b.1)),
            2 if rows == cols => Expr(format!("({0} * {0}.t)", a.0), bound(a.1)),
            _ => Expr(format!("({} * {})", a.0, b.0), bound(b.1)),
        }
    }

    fn cells(&mut self, (rows, cols): (usize, usize), depth: usize) -> Expr {
        let whole = self.matrix((rows, cols), depth);
        let other = match self.random.random_range(0..8) {
            0..=1 => self.scalar(depth),
            choice => {
                self.matrix([(1, cols), (rows, 1), (1, 1)].get(choice - 2).copied().unwrap_or((rows, cols)), depth)
            }
        };
        let Expr(x, bound) = whole.clone();
        let (a, b) = if self.random.random_bool(0.5) { (whole, other) } else { (other, whole) };
        let (larger, smooth) = (a.1.max(b.1), self.flavour == Flavour::Smooth);
        match self.random.random_range(0..14) {
            6..=7 | 9 if self.argument.is_some() => Expr(format!("({} ./ (2 + cos({})))", a.0, b.0), a.1),
            0..=2 => Expr(format!("({} {} {})", a.0, self.pick(&["+", "-"]), b.0), a.1 + b.1),
            3..=5 => Expr(format!("({} .* {})", a.0, b.0), a.1 * b.1),
            6 => Expr(format!("{}({}, {})", self.pick(&["min", "max"]), a.0, b.0), larger),
            7 => Expr(format!("({}({x}))", self.pick(&["abs", "relu", "dense", "f64", "-"])), bound),
            8 => Expr(format!("({x} .^ 2)"), bound * bound),
            9 if smooth => Expr(format!("({} ./ (1 + abs({})))", a.0, b.0), a.1),
            _ if smooth => Expr(format!("{}({x})", self.pick(&["tanh", "sigmoid", "sin", "softplus"])), bound + 1.0),
            9 => Expr(format!("({} {} {})", a.0, self.pick(&["<", ">=", "==", "!="]), b.0), 1.0),
            10 => Expr(format!("where({x} > 0, {}, {})", a.0, b.0), larger),
            11 => Expr(
                format!("map({x}, x => if x > 1 {{ x - 2 }} else {{ {} }})", self.pick(&["0", "x", "1"])),
                bound + 2.0,
            ),
            _ => Expr(format!("{}({x})", self.pick(&["sparse", "f32", "sign"])), bound),
        }
    }

    fn reduction(&mut self, (rows, cols): (usize, usize), depth: usize) -> Option<Expr> {
        let length = self.size_beside(&[rows, cols]);
        if cols == 1 && rows * rows <= MOST_CELLS && self.random.random_bool(0.3) {
            let square = self.matrix((rows, rows), depth);
            return Some(Expr(format!("diagonal({})", square.0), square.1));
        }
        let (prefix, size) =
            if cols == 1 { ("row", (rows, length)) } else { (rows == 1).then_some(("col", (length, cols)))? };
        let name = match self.flavour {
            _ if length == 0 => "sum",
            _ if self.argument.is_some() => self.pick(&["sum", "mean"]),
            Flavour::Smooth => self.pick(&["sum", "mean", "max", "norm"]),
            _ => self.pick(&["sum", "sum", "max", "min", "argmax", "argmin"]),
        };
        let inner = self.within(size, depth, self.limit() / length.max(1) as f64);
        Some(Expr(format!("{prefix}_{name}({})", inner.0), inner.1 * length.max(1) as f64))
    }

    fn rearranged(&mut self, (rows, cols): (usize, usize), depth: usize) -> Option<Expr> {
        let (inner, form) = match self.random.random_range(0..10) {
            0..=2 => (self.matrix((cols, rows), depth), "@.t".into()),
            3..=6 => {
                let height = self.size_beside(&[cols]).max(rows.min(1));
                let width = self.size_beside(&[rows, height]).max(cols.min(1));
                (
                    self.matrix((height, width), depth),
                    format!("@[{}, {}]", self.index(height, rows), self.index(width, cols)),
                )
            }
            7 => (self.matrix((cols, rows), depth), format!("reshape(@, {rows}, {cols})")),
            8 => (self.matrix((rows, cols), depth), format!("{}(@, 1)", self.pick(&["tril", "triu"]))),
            _ => {
                let (top, bottom) =
                    (self.matrix((rows.min(1), cols), depth), self.matrix((rows.saturating_sub(1), cols), depth));
                return Some(Expr(format!("[{}; {}]", top.0, bottom.0), top.1.max(bottom.1)));
            }
        };
        Some(Expr(form.replace('@', &inner.0), inner.1))
    }
}
