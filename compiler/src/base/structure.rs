//! What a matrix's elements have in common, beyond its shape.

/// Each flag is true only where that is certain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Structure {
    /// Square, with only zeros above the diagonal.
    pub lower: bool,
    pub upper: bool,
    pub symmetric: bool,
    pub identity: bool,
    /// Its columns are, but for rounding.
    pub orthonormal: bool,
}

impl Structure {
    pub const NONE: Structure =
        Structure { lower: false, upper: false, symmetric: false, identity: false, orthonormal: false };
    pub const LOWER: Structure = Structure { lower: true, ..Self::NONE };
    pub const UPPER: Structure = Structure { upper: true, ..Self::NONE };
    pub const SYMMETRIC: Structure = Structure { symmetric: true, ..Self::NONE };
    pub const DIAGONAL: Structure = Structure { lower: true, upper: true, ..Self::SYMMETRIC };
    pub const IDENTITY: Structure = Structure { identity: true, ..Self::DIAGONAL };
    pub const ORTHONORMAL: Structure = Structure { orthonormal: true, ..Self::NONE };

    pub fn is_triangular(self) -> bool {
        self.lower || self.upper
    }

    pub fn transposed(self) -> Structure {
        Structure { lower: self.upper, upper: self.lower, orthonormal: false, ..self }
    }

    /// What `explain` says of an operand that has it.
    pub fn note(self) -> Option<&'static str> {
        let notes = [
            (self.lower && self.upper, "an operand is diagonal"),
            (self.is_triangular(), "an operand is triangular"),
            (self.symmetric, "an operand is symmetric"),
        ];
        notes.into_iter().find_map(|(holds, note)| holds.then_some(note))
    }
}
