//! Writes random formulas as textbooks have them: with inverses, symmetric parts, identities and forms. All are well conditioned.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct FormulaGenerator {
    random: ChaCha8Rng,
    sizes: [usize; 4],
    /// The lines that make the operands, which the formulas' plans know nothing of.
    operands: Vec<String>,
    /// The lines that name parts of the formulas.
    parts: Vec<String>,
    named: Vec<(String, [usize; 2])>,
    /// Whether the operands are multiplied by the argument of `grad`.
    pub is_differentiated: bool,
    pub is_single: bool,
}

impl FormulaGenerator {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut size = |choices: &[usize]| *choices.choose(&mut random).unwrap();
        let sizes = [1, size(&[2, 3, 4, 6]), size(&[10, 16, 33, 50, 54]), size(&[36, 64, 99, 140, 210, 260])];
        let (operands, parts, named) = Default::default();
        FormulaGenerator {
            random,
            sizes,
            operands,
            parts,
            named,
            is_differentiated: seed % 5 == 3,
            is_single: seed % 11 == 7,
        }
    }

    /// A program whose `result` is a column.
    pub fn program(&mut self) -> String {
        let results: Vec<String> = (0..self.random.random_range(1..4)).map(|_| self.result()).collect();
        let (result, parts) = (format!("[{}]", results.join("; ")), self.parts.join("\n"));
        let body = match self.random.random_range(0..4) {
            _ if self.is_differentiated => {
                format!(
                    "val result = {{ val (_, slope) = grad(t => {{\n{parts}\nsum(sin({result}))\n}}, 1.0); [slope] }}"
                )
            }
            0 => format!("{parts}\nvar result = zeros(0, 1)\nfor round in 0..2 {{ result = [result; {result}] }}"),
            1 => format!("{parts}\nval result = if c > 0 {{ {result} }} else {{ zeros(1, 1) }}"),
            _ => format!("{parts}\nval result = {result}"),
        };
        let helpers = "def flat(M) = f64(reshape(dense(M), M.rows * M.cols, 1))\nval c = 0.5 + rand(1, 1)[0]";
        format!("{helpers}\n{}\nassert(now() >= 0)\n{body}", self.operands.join("\n"))
    }

    fn size(&mut self) -> usize {
        self.sizes[*[0, 1, 2, 2, 3, 3, 3].choose(&mut self.random).unwrap()]
    }

    fn result(&mut self) -> String {
        let (m, n, k) = (self.size(), self.size(), self.sizes[1]);
        match self.random.random_range(0..12) {
            0 => format!("flat(diagonal({}))", self.symmetric(n, 3)),
            1 => format!("[trace({}) / {n}]", self.any([n, n], 3)),
            2 => {
                let (matrix, side) = (self.regular(n, 2), self.any([n, 1], 1));
                let matrix = self.name(matrix, None);
                format!("[logdet({matrix}) / {n}; flat(solve({matrix}, {side})); flat(solve({matrix}.t, {side}))]")
            }
            3 => format!("[mean(({} - {} * {}) .^ 2)]", self.sparse([m, n]), self.any([m, k], 0), self.any([k, n], 0)),
            4 => {
                let (side, middle) = (self.any([m, n], 1), self.definite(n, 1));
                let side = self.name(side, None);
                format!("flat(row_sum(({side} * inverse({middle})) .* {side}))")
            }
            5 => format!("flat(({} * {}) .* {})", self.sparse([m, n]), self.sparse([n, m]), self.sparse([m, m])),
            6 | 7 => format!("flat({})", self.symmetric(n, 3)),
            8 => format!("flat({}[..1, ..])", self.any([m, n], 3)),
            _ => format!("flat({})", self.any([m, n], 4)),
        }
    }

    fn operand(&mut self, source: String) -> String {
        let name = format!("m{}", self.operands.len());
        self.operands.push(format!("val {name} = {}({source})", if self.is_single { "f32" } else { "f64" }));
        if self.is_differentiated && self.random.random_bool(0.4) { format!("(t * {name})") } else { name }
    }

    /// With a size, later formulas may use it again.
    fn name(&mut self, source: String, size: Option<[usize; 2]>) -> String {
        let name = format!("p{}", self.parts.len());
        self.parts.push(format!("val {name} = {source}"));
        self.named.extend(size.map(|size| (name.clone(), size)));
        name
    }

    fn identity(&mut self, n: usize) -> String {
        if self.is_single || self.random.random_bool(0.3) {
            self.operand(format!("eye({n})"))
        } else {
            format!("eye({n})")
        }
    }

    fn sparse(&mut self, [m, n]: [usize; 2]) -> String {
        let full =
            if n > 1 && self.random.random_bool(0.3) { format!("sparse(rand({m}, 1)), ") } else { String::new() };
        self.operand(format!("[{full}rand({m}, {}, density = 0.05)] / sqrt({n})", n - usize::from(!full.is_empty())))
    }

    /// Its norm is near 1, or below.
    fn any(&mut self, [m, n]: [usize; 2], depth: usize) -> String {
        let known: Vec<String> =
            self.named.iter().filter(|known| known.1 == [m, n]).map(|known| known.0.clone()).collect();
        if let Some(name) = known.choose(&mut self.random).filter(|_| self.random.random_bool(0.3)) {
            return name.clone();
        }
        let (k, deeper, factors) = (self.size(), depth.saturating_sub(1), |size: usize| {
            (2..size).find(|part| size.is_multiple_of(*part) && part * part >= size / 2)
        });
        let source = match if depth == 0 { 99 } else { self.random.random_range(0..20) } {
            0..4 => format!("({} * {})", self.any([m, k], deeper), self.any([k, n], deeper)),
            4 => format!("{}.t", self.any([n, m], deeper)),
            5 => format!("(({} - {}) / 2)", self.any([m, n], deeper), self.any([m, n], deeper)),
            6 => format!("(-c * {})", self.any([m, n], deeper)),
            7 => format!("(inverse({}) * {})", self.regular(m, deeper), self.any([m, n], deeper)),
            8 => format!("({} * inverse({}).t)", self.any([m, n], deeper), self.regular(n, deeper)),
            9 => format!("solve({}, {})", self.regular(m, deeper), self.any([m, n], deeper)),
            10 => format!(
                "(({} - {} * {}) * {})",
                self.identity(m),
                self.any([m, k], deeper),
                self.any([k, m], 0),
                self.any([m, n], deeper)
            ),
            11 => format!("({} .* {})", self.operand(format!("rand({m}, 1)")), self.any([m, n], deeper)),
            12 => format!("({} ./ {})", self.any([m, n], deeper), self.operand(format!("1 + rand(1, {n})"))),
            13 => {
                let matrix = self.sparse([m, n]);
                let offset = [format!("col_mean({matrix})"), format!("row_mean({matrix})"), format!("c / {}", m + n)];
                format!("({matrix} - {})", offset.choose(&mut self.random).unwrap())
            }
            14 if let Some((p, q)) = factors(m).zip(factors(n)) => {
                format!("kron({}, {})", self.any([p, q], deeper), self.any([m / p, n / q], deeper))
            }
            15 => self.sparse([m, n]),
            16 if m == n => self.symmetric(n, deeper),
            17 if m == n => format!("tril({})", self.any([m, n], deeper)),
            18 if m > n && !self.is_differentiated => {
                let basis = self.operand(format!("randn({m}, {n})"));
                let basis = self.name(format!("{{ val (Q, _) = qr({basis}); Q }}"), None);
                format!("({basis} * {basis}.t * {basis} * {basis}.t * {})", self.any([m, n], deeper))
            }
            _ => self.operand(format!("randn({m}, {n}) / (sqrt({m}) + sqrt({n}))")),
        };
        if self.random.random_bool(0.3) { self.name(source, Some([m, n])) } else { source }
    }

    fn side(&mut self, size: [usize; 2], depth: usize) -> String {
        let source = self.any(size, depth);
        self.name(source, Some(size))
    }

    fn symmetric(&mut self, n: usize, depth: usize) -> String {
        let (k, deeper) = (self.size(), depth.saturating_sub(1));
        match if depth == 0 { 99 } else { self.random.random_range(0..8) } {
            0 | 1 => {
                let (side, middle) = (self.side([n, k], deeper), self.symmetric(k, deeper));
                format!("({side} * {middle} * {side}.t)")
            }
            2 | 3 => {
                let (side, middle) = (
                    self.side([k, n], deeper),
                    if self.random.random_bool(0.7) { self.definite(k, deeper) } else { self.indefinite(k) },
                );
                format!("({side}.t * inverse({middle}) * {side})")
            }
            4 => format!("(({} - {}) / 2)", self.symmetric(n, deeper), self.symmetric(n, deeper)),
            5 => {
                let part = if self.random.random_bool(0.7) {
                    format!("{} * {}", self.any([n, k], 0), self.any([k, n], 0))
                } else {
                    format!("ones({n}, {n}) / {n}")
                };
                let source = format!("{} - {part}", self.identity(n));
                let (side, middle) = (self.name(source, None), self.symmetric(n, 0));
                format!("({side} * {middle} * {side}.t / 4)")
            }
            6 => {
                let (side, weights) = (self.side([k, n], deeper), self.operand(format!("rand({k}, 1)")));
                format!("({side}.t * ({weights} .* {side}))")
            }
            _ => self.operand(format!("{{ val M = randn({n}, {n}); (M + M.t) / (3 * sqrt({n})) }}")),
        }
    }

    fn definite(&mut self, n: usize, depth: usize) -> String {
        let k = self.size();
        match self.random.random_range(0..4) {
            0 => self.operand(format!("{{ val M = randn({n}, {n}); M * M.t / {n} + eye({n}) }}")),
            1 => format!("diag({})", self.operand(format!("1 + rand({n}, 1)"))),
            2 => {
                let side = self.side([n, k], depth);
                let core =
                    if self.random.random_bool(0.5) { format!("{} * ", self.definite(k, 0)) } else { String::new() };
                format!("(diag({}) + {side} * {core}{side}.t)", self.operand(format!("1 + rand({n}, 1)")))
            }
            _ => {
                let side = self.side([k, n], depth);
                format!("({side}.t * {side} / c + 2 * {})", self.identity(n))
            }
        }
    }

    /// Cholesky's factors fail in its last row.
    fn indefinite(&mut self, n: usize) -> String {
        let corner = if n > 1 { format!("M[0, {0}] = 3; M[{0}, 0] = 3; ", n - 1) } else { String::new() };
        format!(
            "(c * {})",
            self.operand(format!("{{ var M = randn({n}, {n}) / (20 * sqrt({n})) + eye({n}) / 2; {corner}M + M.t }}"))
        )
    }

    fn regular(&mut self, n: usize, depth: usize) -> String {
        let k = self.sizes[1];
        match self.random.random_range(0..8) {
            0 => format!("({} + 9 * {})", self.any([n, n], depth.min(1)), self.identity(n)),
            1 => format!(
                "{}({})",
                ["tril", "triu"].choose(&mut self.random).unwrap(),
                self.operand(format!("rand({n}, {n}) / {n} + eye({n})"))
            ),
            2 => format!(
                "({} - {} * {} + 4 * {})",
                self.sparse([n, n]),
                self.any([n, k], 0),
                self.any([k, n], 0),
                self.identity(n)
            ),
            3 if n.is_multiple_of(2) && n > 2 => {
                format!("kron({}, {})", self.regular(2, 0), self.regular(n / 2, 0))
            }
            4 => self.indefinite(n),
            5 => {
                let side = self.side([n, k], 1);
                format!("({side} * {} * {side}.t + 4 * {} + c / {n})", self.any([k, k], 0), self.identity(n))
            }
            _ => self.definite(n, depth),
        }
    }
}
