//! Formulas in a normal form: products are flat, and transposes and scalars are moved to their ends. Equal forms have
//! one number, so a form is symmetric if transposing it gives that number again.

use std::ops::Index;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::base::facts::{Element, Shape};
use crate::base::structure::Structure;
use crate::ops::{Cell, cost};
use crate::plan::dag::NodeId;

pub type FormId = usize;
pub type Links = SmallVec<[FormId; 6]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A node of the written DAG, and whether it is transposed.
    Given(NodeId, bool),
    Identity(usize, Element),
    /// By its size: a column or a row.
    Ones([usize; 2], Element),
    /// The diagonal matrix that multiplies or divides by a vector's elements.
    Scaling(NodeId, Cell),
    /// By the node of its factors, and whether it is transposed.
    Inverse(NodeId, bool),
    Kron([FormId; 2]),
    /// Of two links or more, none of which is a chain.
    Chain(Links),
    /// A scaled form is a sum of one term.
    Sum(Vec<Term>),
    /// A form that is computed as a whole, and not taken apart.
    Closed(FormId),
    /// Of a square form, as a column.
    Diagonal(FormId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    pub form: FormId,
    pub scale: Scale,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scale {
    pub is_negative: bool,
    /// Scalar nodes in order, each with whether it divides.
    pub factors: SmallVec<[(NodeId, bool); 2]>,
}

impl Scale {
    pub fn minus_one() -> Scale {
        Scale { is_negative: true, ..Scale::default() }
    }

    pub fn times(&self, other: &Scale) -> Scale {
        let mut factors: SmallVec<_> = self.factors.iter().chain(&other.factors).copied().collect();
        factors.sort_unstable();
        Scale { is_negative: self.is_negative != other.is_negative, factors }
    }
}

pub struct Entry {
    pub form: Form,
    pub shape: Shape,
    /// Whether it is the same in every round of the innermost loop.
    pub invariant: bool,
    /// Only for what is given, and for inverses.
    pub structure: Structure,
    /// How many of those it is made of, with repeats.
    pub size: usize,
    transposed: Option<FormId>,
}

#[derive(Default)]
pub struct Forms {
    entries: Vec<Entry>,
    numbers: FxHashMap<Form, FormId>,
}

impl Index<FormId> for Forms {
    type Output = Entry;

    fn index(&self, id: FormId) -> &Entry {
        &self.entries[id]
    }
}

impl Forms {
    pub fn leaf(&mut self, form: Form, shape: Shape, invariant: bool, structure: Structure) -> FormId {
        *self.numbers.entry(form).or_insert_with_key(|form| {
            self.entries.push(Entry { form: form.clone(), shape, invariant, structure, size: 1, transposed: None });
            self.entries.len() - 1
        })
    }

    fn compound(&mut self, form: Form, shape: Shape, parts: &[FormId]) -> FormId {
        let id = self.leaf(form, shape, parts.iter().all(|&part| self[part].invariant), Structure::NONE);
        self.entries[id].size = parts.iter().map(|&part| self[part].size).sum();
        id
    }

    pub fn identity(&mut self, size: usize, element: Element) -> FormId {
        let shape = Shape { rows: size, cols: size, element, sparse: true, density: 1.0 / size as f64 };
        self.leaf(Form::Identity(size, element), shape, true, Structure::IDENTITY)
    }

    pub fn ones(&mut self, [rows, cols]: [usize; 2], element: Element) -> FormId {
        self.leaf(
            Form::Ones([rows, cols], element),
            Shape { rows, cols, element, sparse: false, density: 1.0 },
            true,
            Structure::NONE,
        )
    }

    pub fn kron(&mut self, parts: [FormId; 2]) -> FormId {
        let [a, b] = parts.map(|part| self[part].shape);
        let (rows, cols, element) = (a.rows * b.rows, a.cols * b.cols, a.element.max(b.element).numeric());
        let sparse = a.sparse && b.sparse;
        self.compound(
            Form::Kron(parts),
            Shape { rows, cols, element, sparse, density: if sparse { a.density * b.density } else { 1.0 } },
            &parts,
        )
    }

    pub fn closed(&mut self, inner: FormId) -> FormId {
        match self[inner].form {
            Form::Given(..) | Form::Ones(..) | Form::Closed(_) => inner,
            _ => self.compound(Form::Closed(inner), self[inner].shape, &[inner]),
        }
    }

    pub fn diagonal(&mut self, square: FormId) -> FormId {
        self.compound(
            Form::Diagonal(square),
            Shape { cols: 1, sparse: false, density: 1.0, ..self[square].shape },
            &[square],
        )
    }

    /// A form as the terms of a sum.
    pub fn terms(&self, id: FormId) -> Vec<Term> {
        if let Form::Sum(terms) = &self[id].form {
            terms.clone()
        } else {
            vec![Term { form: id, scale: Scale::default() }]
        }
    }

    /// A form as the links of a chain.
    pub fn links(&self, id: FormId) -> Links {
        if let Form::Chain(links) = &self[id].form { links.clone() } else { [id].into_iter().collect() }
    }

    pub fn sum(&mut self, terms: impl IntoIterator<Item = Term>) -> FormId {
        let spread = |outer: Term| {
            self.terms(outer.form).into_iter().map(move |term| Term { scale: term.scale.times(&outer.scale), ..term })
        };
        let terms: Vec<Term> = terms.into_iter().flat_map(spread).collect();
        if let [Term { form, scale }] = &terms[..]
            && *scale == Scale::default()
        {
            return *form;
        }
        let parts: Links = terms.iter().map(|term| term.form).collect();
        let (first, sparse) = (self[parts[0]].shape, parts.iter().all(|&part| self[part].shape.sparse));
        let density = parts.iter().map(|&part| self[part].shape.density).sum::<f64>().min(1.0);
        self.compound(Form::Sum(terms), Shape { sparse, density, element: first.element.numeric(), ..first }, &parts)
    }

    pub fn chain(&mut self, factors: &[FormId]) -> FormId {
        let (mut links, mut scale) = (Links::new(), Scale::default());
        for &factor in factors {
            let bare = match &self[factor].form {
                Form::Sum(terms) if terms.len() == 1 => {
                    scale = scale.times(&terms[0].scale);
                    terms[0].form
                }
                _ => factor,
            };
            links.extend(self.links(bare).into_iter().filter(|&link| !matches!(self[link].form, Form::Identity(..))));
        }
        let form = match links[..] {
            [] => self.identity(self[factors[0]].shape.rows, self[factors[0]].shape.element),
            [only] => only,
            _ => {
                let shape = links[1..]
                    .iter()
                    .fold(self[links[0]].shape, |shape, &link| cost::product_shape(&shape, &self[link].shape));
                self.compound(Form::Chain(links.clone()), shape, &links)
            }
        };
        if scale == Scale::default() { form } else { self.sum([Term { form, scale }]) }
    }

    pub fn is_symmetric(&mut self, id: FormId) -> bool {
        self[id].shape.rows == self[id].shape.cols && self.transposed(id) == id
    }

    pub fn transposed(&mut self, id: FormId) -> FormId {
        if let Some(known) = self[id].transposed {
            return known;
        }
        let Entry { shape, invariant, structure, .. } = self[id];
        let turned = |forms: &mut Forms, form| forms.leaf(form, shape.transposed(), invariant, structure.transposed());
        let transposed = match self[id].form.clone() {
            _ if structure.symmetric => id,
            Form::Given(node, is_transposed) => turned(self, Form::Given(node, !is_transposed)),
            Form::Inverse(factors, is_transposed) => turned(self, Form::Inverse(factors, !is_transposed)),
            Form::Ones([rows, cols], element) => self.ones([cols, rows], element),
            Form::Kron(parts) => {
                let parts = parts.map(|part| self.transposed(part));
                self.kron(parts)
            }
            Form::Chain(links) => {
                let links: Links = links.iter().rev().map(|&link| self.transposed(link)).collect();
                self.chain(&links)
            }
            Form::Sum(mut own) => {
                let terms: Vec<Term> =
                    own.iter().map(|term| Term { form: self.transposed(term.form), ..term.clone() }).collect();
                let mut sorted = terms.clone();
                [&mut own, &mut sorted].into_iter().for_each(|terms| terms.sort_unstable());
                if own == sorted { id } else { self.sum(terms) }
            }
            Form::Closed(inner) => {
                let inner = self.transposed(inner);
                self.closed(inner)
            }
            // A diagonal is never a part of another form, and the others are symmetric.
            Form::Identity(..) | Form::Scaling(..) | Form::Diagonal(_) => id,
        };
        (self.entries[id].transposed, self.entries[transposed].transposed) = (Some(transposed), Some(id));
        transposed
    }
}
