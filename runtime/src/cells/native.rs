//! Machine code from Cranelift, and the arithmetic that all compiled kernels share.

use std::sync::{LazyLock, Mutex, PoisonError};

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Type, Value, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use marlin_compiler::ops::{Cell, IntOp};

/// `None` on a processor that Cranelift does not know; everything is then interpreted.
static TARGET: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").ok()?;
    flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
    let target = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
    (target.pointer_type() == types::I64).then_some(target)
});

/// Takes three words and returns one, in the C convention. It must not trap: a trap would end the process.
pub type Entry = unsafe extern "C" fn(usize, usize, usize) -> usize;

/// A compiled function, whose memory is freed with it.
pub struct NativeFunction {
    module: Mutex<Option<Box<JITModule>>>,
    pub(super) entry: Entry,
}

impl NativeFunction {
    /// `body` gets the three arguments in the entry block. Gives `None` where code cannot be generated or run.
    pub fn compile(body: impl FnOnce(&mut FunctionBuilder, [Value; 3])) -> Option<NativeFunction> {
        let mut module = JITModule::new(JITBuilder::with_isa(TARGET.clone()?, default_libcall_names()));
        let mut context = module.make_context();
        context.func.signature.params.extend([AbiParam::new(types::I64); 3]);
        context.func.signature.returns.push(AbiParam::new(types::I64));
        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let start = builder.create_block();
        builder.append_block_params_for_function_params(start);
        builder.switch_to_block(start);
        let arguments = builder.block_params(start).try_into().ok()?;
        body(&mut builder, arguments);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());

        let id = module.declare_anonymous_function(&context.func.signature).ok()?;
        let defined = module.define_function(id, &mut context);
        debug_assert!(defined.is_ok(), "{defined:?}");
        defined.ok()?;
        Self::finished(module, id)
    }

    /// The bytes must be a function of the signature of [`Entry`].
    pub fn of_bytes(bytes: &[u8]) -> Option<NativeFunction> {
        let mut module = JITModule::new(JITBuilder::with_isa(TARGET.clone()?, default_libcall_names()));
        let id = module.declare_anonymous_function(&module.make_signature()).ok()?;
        module.define_function_bytes(id, 64, bytes, &[]).ok()?;
        Self::finished(module, id)
    }

    fn finished(mut module: JITModule, id: FuncId) -> Option<NativeFunction> {
        module.finalize_definitions().ok()?;
        // SAFETY: the function was just compiled with this signature, in the platform's default convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Some(NativeFunction { module: Mutex::new(Some(module.into())), entry })
    }

    /// # Safety
    /// The arguments must be what the function's body expects.
    #[inline]
    pub unsafe fn call(&self, a: usize, b: usize, c: usize) -> usize {
        // SAFETY: the code lives as long as `self`, and the caller answers for the arguments.
        unsafe { (self.entry)(a, b, c) }
    }
}

impl Drop for NativeFunction {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            // SAFETY: calls borrow `self`, so none is running, and the entry point goes with it.
            unsafe { module.free_memory() };
        }
    }
}

/// A float constant of a scalar or vector type.
pub fn number(builder: &mut FunctionBuilder, ty: Type, value: f64) -> Value {
    let scalar =
        if ty.lane_type() == types::F32 { builder.ins().f32const(value as f32) } else { builder.ins().f64const(value) };
    if ty.is_vector() { builder.ins().splat(ty, scalar) } else { scalar }
}

fn select(builder: &mut FunctionBuilder, ty: Type, condition: Value, a: Value, b: Value) -> Value {
    if !ty.is_vector() {
        return builder.ins().select(condition, a, b);
    }
    let mask = builder.ins().bitcast(ty, MemFlagsData::new(), condition);
    builder.ins().bitselect(mask, a, b)
}

/// The outcome of a predicate, as Cranelift's comparisons give it.
pub fn predicate(builder: &mut FunctionBuilder, ty: Type, cell: Cell, args: &[Value]) -> Value {
    let (a, b, zero) = (args[0], args[args.len() - 1], number(builder, ty, 0.0));
    let (test, a, b) = match cell {
        Cell::IsNan => (FloatCC::Unordered, a, a),
        Cell::IsFinite => (FloatCC::LessThan, builder.ins().fabs(a), number(builder, ty, f64::INFINITY)),
        Cell::Not => (FloatCC::Equal, a, zero),
        Cell::Equal => (FloatCC::Equal, a, b),
        Cell::NotEqual => (FloatCC::NotEqual, a, b),
        Cell::Less => (FloatCC::LessThan, a, b),
        Cell::LessOrEqual => (FloatCC::LessThanOrEqual, a, b),
        Cell::Greater => (FloatCC::GreaterThan, a, b),
        Cell::GreaterOrEqual => (FloatCC::GreaterThanOrEqual, a, b),
        _ => {
            let [a, b] = [a, b].map(|side| builder.ins().fcmp(FloatCC::NotEqual, side, zero));
            return if cell == Cell::And { builder.ins().band(a, b) } else { builder.ins().bor(a, b) };
        }
    };
    builder.ins().fcmp(test, a, b)
}

/// An arithmetic cell on scalars or vectors, with the very bits that [`Cell::apply`] gives.
pub fn arithmetic(builder: &mut FunctionBuilder, ty: Type, cell: Cell, args: &[Value]) -> Value {
    let (a, b) = (args[0], args[args.len() - 1]);
    let [minus_one, zero, one] = [-1.0, 0.0, 1.0].map(|value| number(builder, ty, value));
    match cell {
        Cell::Copy => a,
        Cell::Negate => builder.ins().fneg(a),
        Cell::Abs => builder.ins().fabs(a),
        Cell::Sqrt => builder.ins().sqrt(a),
        Cell::Floor => builder.ins().floor(a),
        Cell::Ceil => builder.ins().ceil(a),
        Cell::Round => builder.ins().nearest(a),
        Cell::Add => builder.ins().fadd(a, b),
        Cell::Subtract => builder.ins().fsub(a, b),
        Cell::Multiply => builder.ins().fmul(a, b),
        Cell::Divide => builder.ins().fdiv(a, b),
        Cell::ZeroWinsMultiply => {
            let (is_needed, product) = (predicate(builder, ty, Cell::And, args), builder.ins().fmul(a, b));
            select(builder, ty, is_needed, product, zero)
        }
        Cell::ZeroWinsDivide => {
            let (magnitude, infinity) = (builder.ins().fabs(b), number(builder, ty, f64::INFINITY));
            let [above, below] =
                [[a, zero], [magnitude, infinity]].map(|pair| predicate(builder, ty, Cell::Equal, &pair));
            let (vanishes, quotient) = (builder.ins().bor(above, below), builder.ins().fdiv(a, b));
            select(builder, ty, vanishes, zero, quotient)
        }
        Cell::Sign => {
            let [negative, positive] = [Cell::Less, Cell::Greater].map(|test| predicate(builder, ty, test, &[a, zero]));
            let rest = select(builder, ty, negative, minus_one, a);
            select(builder, ty, positive, one, rest)
        }
        Cell::Min | Cell::Max => {
            let wins = predicate(builder, ty, if cell == Cell::Min { Cell::Less } else { Cell::Greater }, args);
            let is_nan = predicate(builder, ty, Cell::IsNan, &[a]);
            let first = builder.ins().bor(wins, is_nan);
            select(builder, ty, first, a, b)
        }
        Cell::Where => {
            let holds = predicate(builder, ty, Cell::NotEqual, &[a, zero]);
            select(builder, ty, holds, args[1], args[2])
        }
        _ => {
            debug_assert!(cell.is_predicate());
            let holds = predicate(builder, ty, cell, args);
            select(builder, ty, holds, one, zero)
        }
    }
}

/// Calls an `extern "C"` function, whose parameters must be of the arguments' types.
pub fn call(builder: &mut FunctionBuilder, function: *const (), args: &[Value], result: Type) -> Value {
    let mut signature = Signature::new(builder.func.signature.call_conv);
    signature.params.extend(args.iter().map(|&arg| AbiParam::new(builder.func.dfg.value_type(arg))));
    signature.returns.push(AbiParam::new(result));
    let (signature, function) =
        (builder.import_signature(signature), builder.ins().iconst(types::I64, function as i64));
    let call = builder.ins().call_indirect(signature, function, args);
    builder.inst_results(call)[0]
}

/// Any cell on Floats. A predicate gives a comparison's result.
pub fn scalar_cell(builder: &mut FunctionBuilder, cell: Cell, args: &[Value]) -> Value {
    macro_rules! function_of {
        ($($name:ident)*) => {
            match cell {
                $(Cell::$name => {
                    extern "C" fn apply(a: f64, b: f64) -> f64 {
                        Cell::$name.apply(a, b, 0.0)
                    }
                    apply as *const ()
                })*
                _ => unreachable!("{cell:?} is arithmetic"),
            }
        };
    }
    if cell.is_predicate() {
        return predicate(builder, types::F64, cell, args);
    }
    if cell.is_arithmetic() {
        return arithmetic(builder, types::F64, cell, args);
    }
    let function = function_of!(
        Exp Log Log1p Sin Cos Tanh Sigmoid Erf Lgamma Tan Asin Acos Atan Sinh Cosh Expm1 Log2 Log10 Erfc Digamma
        FloorDivide Remainder Power Atan2
    );
    call(builder, function, &[args[0], args[args.len() - 1]], types::F64)
}

/// The result, and whether it has overflowed if it can. Division and powers are the caller's to deal with.
pub fn int(builder: &mut FunctionBuilder, op: IntOp, a: Value, b: Value) -> (Value, Option<Value>) {
    let checked = |(result, overflowed)| (result, Some(overflowed));
    let test = match op {
        IntOp::Add | IntOp::Advance => return checked(builder.ins().sadd_overflow(a, b)),
        IntOp::Subtract => return checked(builder.ins().ssub_overflow(a, b)),
        IntOp::Multiply => return checked(builder.ins().smul_overflow(a, b)),
        IntOp::Min => return (builder.ins().smin(a, b), None),
        IntOp::Max => return (builder.ins().smax(a, b), None),
        IntOp::Equal => IntCC::Equal,
        IntOp::NotEqual => IntCC::NotEqual,
        IntOp::Less => IntCC::SignedLessThan,
        IntOp::LessOrEqual => IntCC::SignedLessThanOrEqual,
        IntOp::Greater => IntCC::SignedGreaterThan,
        IntOp::GreaterOrEqual => IntCC::SignedGreaterThanOrEqual,
        IntOp::FloorDivide | IntOp::Remainder | IntOp::Power => unreachable!("{op:?} has no single instruction"),
    };
    (builder.ins().icmp(test, a, b), None)
}

/// A Float as an Int, and whether it is one that can become that: a whole one if `exact`.
pub fn truncate(builder: &mut FunctionBuilder, number: Value, exact: bool) -> (Value, Value) {
    let whole = builder.ins().fcvt_to_sint_sat(types::I64, number);
    if exact {
        let back = builder.ins().fcvt_from_sint(types::F64, whole);
        return (whole, builder.ins().fcmp(FloatCC::Equal, back, number));
    }
    let [low, high] = [i64::MIN, i64::MAX].map(|bound| builder.ins().f64const(bound as f64));
    let (above, below) = (
        builder.ins().fcmp(FloatCC::GreaterThanOrEqual, number, low),
        builder.ins().fcmp(FloatCC::LessThan, number, high),
    );
    (whole, builder.ins().band(above, below))
}
