//! The few x86-64 instructions that element-wise loops need, as bytes.

/// A general register, by its number in the encoding.
pub type General = u8;
/// One of the sixteen 256-bit registers.
pub type Vector = u8;

pub const RAX: General = 0;
pub const RDX: General = 2;
pub const RSP: General = 4;
pub const RSI: General = 6;
pub const RDI: General = 7;
pub const R11: General = 11;

/// An instruction's last operand.
#[derive(Clone, Copy)]
pub enum Source {
    Register(u8),
    Memory { base: General, index: Option<General>, offset: i32 },
}

impl Source {
    pub fn at(base: General, offset: usize) -> Source {
        Source::Memory { base, index: None, offset: offset as i32 }
    }

    /// The fourth bits of its index and its base, which go into a prefix.
    fn high_bits(self) -> u8 {
        match self {
            Source::Register(register) => register >> 3,
            Source::Memory { base, index, .. } => index.map_or(0, |index| index >> 3) << 1 | base >> 3,
        }
    }
}

/// A VEX instruction, in the terms of Intel's manual.
#[derive(Clone, Copy)]
pub struct Vex {
    /// 1, 2 or 3 for 0F, 0F38 or 0F3A.
    pub map: u8,
    /// 0 to 3 for none, 66, F3 or F2.
    pub prefix: u8,
    pub opcode: u8,
    pub is_256: bool,
    pub w: bool,
}

impl Vex {
    pub const fn wide(map: u8, prefix: u8, opcode: u8) -> Vex {
        Vex { map, prefix, opcode, is_256: true, w: false }
    }

    pub const fn narrow(prefix: u8, opcode: u8) -> Vex {
        Vex { map: 1, prefix, opcode, is_256: false, w: false }
    }
}

#[derive(Clone, Copy)]
pub enum Immediate {
    Add = 0,
    And = 4,
    Subtract = 5,
    Compare = 7,
}

#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
}

impl Assembler {
    fn operands(&mut self, register: u8, source: Source) {
        let register = (register & 7) << 3;
        match source {
            Source::Register(other) => self.bytes.push(0xC0 | register | other & 7),
            Source::Memory { base, index, offset } => {
                let is_short = i8::try_from(offset).is_ok();
                self.bytes.push(if is_short { 0x44 } else { 0x84 } | register);
                // RSP as the index stands for none.
                self.bytes.push((index.unwrap_or(RSP) & 7) << 3 | base & 7);
                self.bytes.extend(&offset.to_le_bytes()[..if is_short { 1 } else { 4 }]);
            }
        }
    }

    /// An instruction with only two operands takes 0 for `first`.
    pub fn vex(&mut self, form: Vex, register: Vector, first: Vector, source: Source) {
        let high_bits = (register >> 3) << 2 | source.high_bits();
        let last = u8::from(form.w) << 7 | (!first & 15) << 3 | u8::from(form.is_256) << 2 | form.prefix;
        self.bytes.extend([0xC4, !high_bits << 5 | form.map, last, form.opcode]);
        self.operands(register, source);
    }

    fn general(&mut self, opcode: u8, register: General, source: Source) {
        self.bytes.extend([0x48 | (register >> 3) << 2 | source.high_bits(), opcode]);
        self.operands(register, source);
    }

    pub fn load(&mut self, to: General, from: Source) {
        self.general(0x8B, to, from);
    }

    pub fn subtract(&mut self, from: General, other: General) {
        self.general(0x2B, from, Source::Register(other));
    }

    pub fn load_number(&mut self, to: General, number: u64) {
        self.bytes.extend([0x48 | to >> 3, 0xB8 | to & 7]);
        self.bytes.extend(number.to_le_bytes());
    }

    pub fn with_number(&mut self, operation: Immediate, register: General, number: i32) {
        self.general(0x81, operation as u8, Source::Register(register));
        self.bytes.extend(number.to_le_bytes());
    }

    /// Sets a register to the one that holds 0, if `tested` is less than a number.
    pub fn clear_if_below(&mut self, register: General, tested: General, number: i32, zero: General) {
        self.with_number(Immediate::Compare, tested, number);
        self.bytes.extend([0x48 | (register >> 3) << 2 | zero >> 3, 0x0F, 0x4C]);
        self.operands(register, Source::Register(zero));
    }

    pub fn shift_left(&mut self, register: General, bits: u8) {
        self.general(0xC1, 4, Source::Register(register));
        self.bytes.push(bits);
    }

    pub fn push(&mut self, register: General) {
        self.bytes.extend([0x40 | register >> 3, 0x50 | register & 7]);
    }

    pub fn pop(&mut self, register: General) {
        self.bytes.extend([0x40 | register >> 3, 0x58 | register & 7]);
    }

    /// Repeats the body while one register is less than another, as signed numbers.
    pub fn while_below(&mut self, counter: General, end: General, body: &[u8]) {
        const JUMP_BYTES: usize = 6;
        const COMPARISON_BYTES: usize = 3;
        let length = (body.len() + COMPARISON_BYTES + JUMP_BYTES) as i32;
        for (code, condition, distance) in [(&[][..], 0x8D, length), (body, 0x8C, -length)] {
            self.bytes.extend(code);
            self.general(0x3B, counter, Source::Register(end));
            self.bytes.extend([0x0F, condition]);
            self.bytes.extend(distance.to_le_bytes());
        }
    }

    /// Clears the upper halves first, which would slow down the caller's 128-bit code.
    pub fn leave(&mut self) {
        self.bytes.extend([0xC5, 0xF8, 0x77, 0xC3]);
    }
}
