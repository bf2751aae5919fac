//! Every float reaches the cubin with its exact bits.

use anyhow::{Result, ensure};
use gpuasm_ptx::ModuleBuilder;
use gpuasm_ptx::ir::{
    Declaration, Immediate, Initializer, Linkage, Modifier, Opcode, StateSpace, Target, Type,
    Version,
};

use super::modules::compile;

const TARGET: Target = Target::Sm90;

/// Zeros, denormals, the ends of the normal range, infinities, quiet and signalling NaNs, and
/// random patterns, in both signs. `fraction` is the width of that field.
fn patterns(bits: u32, fraction: u32) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let (unit, sign) = (1_u64 << fraction, 1_u64 << (bits - 1));
    let infinity = sign - unit;
    let mut patterns = vec![
        0,
        1,
        unit - 1,
        unit,
        infinity - 1,
        infinity,
        infinity + 1,
        infinity + unit / 2,
        sign - 1,
    ];
    // As the shortest decimal, ptxas would read this one wrongly.
    patterns.push(0x15AE_43FD);
    for _ in 0..80 {
        patterns.extend([
            rng.u64(1..unit),
            infinity + rng.u64(1..unit),
            rng.u64(..sign),
        ]);
    }
    patterns
        .iter()
        .flat_map(|&pattern| [pattern, pattern | sign])
        .collect()
}

/// The cubin of a module that has `values` in an array, and stores each from a `mov` of type `ty`.
fn cubin(ty: Type, values: impl Iterator<Item = Immediate> + Clone) -> Result<Vec<u8>> {
    let mut module = ModuleBuilder::new(Version::LATEST, TARGET);
    let array = Declaration::new(StateSpace::Global, ty, "values")
        .linkage(Linkage::Visible)
        .array(None);
    module.variable(array.initialize(values.clone().collect::<Initializer>()));
    module.kernel("store", |kernel| {
        let out = kernel.parameter(Type::U64, "out");
        for (value, offset) in values.zip((0..).step_by(8)) {
            let register = kernel.compute(Opcode::Mov, [ty.into()], [value]);
            kernel.emit(
                Opcode::St,
                [Modifier::Global, ty.into()],
                (out.at(offset), register),
            );
        }
    });
    // Through the builder, the printer, the parser and the printer again.
    let printed = gpuasm_ptx::parse("floats.ptx", module.finish()?.to_string())?.to_string();
    compile(&printed, TARGET)
}

pub fn run() -> Result<()> {
    let single: fn(u64) -> Immediate = |bits| f32::from_bits(bits as u32).into();
    let double: fn(u64) -> Immediate = |bits| f64::from_bits(bits).into();
    for (ty, fraction, float) in [(Type::F32, 23, single), (Type::F64, 52, double)] {
        let patterns = patterns(ty.bits().into(), fraction);
        let as_floats = cubin(ty, patterns.iter().map(|&bits| float(bits)))?;
        let bytes = |bits: &u64| {
            bits.to_le_bytes()
                .into_iter()
                .take(usize::from(ty.bits() / 8))
        };
        let array: Vec<u8> = patterns.iter().flat_map(bytes).collect();
        ensure!(
            as_floats.windows(array.len()).any(|window| window == array),
            "{ty}: the array's bytes are not in the cubin"
        );
        let as_integers = cubin(
            Type::untyped(ty.bits()),
            patterns.iter().map(|&bits| Immediate::Hex(bits)),
        )?;
        ensure!(
            as_floats == as_integers,
            "{ty}: the cubin differs from that of the same bits as integers"
        );
        println!(
            "{} {ty} values reach the cubin exactly, as data and as operands",
            patterns.len()
        );
    }
    Ok(())
}
