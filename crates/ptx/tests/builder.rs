//! Writing modules from Rust.

use gpuasm_ptx::ir::Modifier::*;
use gpuasm_ptx::ir::{
    Declaration, DirectiveKind, Initializer, Module, Opcode as Op, Operand, StateSpace, Target,
    Type, Version,
};
use gpuasm_ptx::{Error, FunctionBuilder, ModuleBuilder};

fn kernel(build: impl FnOnce(&mut FunctionBuilder)) -> Result<Module, Error> {
    let mut module = ModuleBuilder::new(Version::new(8, 0), Target::Sm80);
    module.kernel("k", build);
    module.finish()
}

/// The text is `kernels/built.ptx`, which the conformance run compiles.
#[test]
fn registers_are_declared_with_the_types_that_the_descriptions_give() {
    let mut module = ModuleBuilder::new(Version::new(8, 0), Target::Sm80);
    let table = Declaration::new(StateSpace::Const, Type::F32, "table").array(None);
    let table = module.variable(
        table.initialize(
            [f32::INFINITY, -0.0, f32::from_bits(1)]
                .into_iter()
                .collect::<Initializer>(),
        ),
    );
    let twice = module.function("twice", |f| {
        let result = f.declare_result(Declaration::new(StateSpace::Reg, Type::F32, "y"));
        let x = f.parameter(Type::F32, "x");
        f.emit(Op::Add, [F32], (result, x, x));
        f.emit(Op::Ret, [], ());
    });
    module.kernel("k", |k| {
        k.directive(DirectiveKind::Maxntid, [128]);
        let tile = k.variable(
            Declaration::new(StateSpace::Shared, Type::B8, "tile")
                .align(16)
                .array(64),
        );
        let out = k.parameter(Type::U64, "out");
        let count = k.compute(Op::Popc, [B64], [out]);
        let again = k.label();
        k.place(&again);
        k.comment("größer\nret;");
        let pair = k.registers::<2>(Type::F32);
        k.emit(
            Op::Ld,
            [Const, V2, F32],
            (Operand::vector(pair), Operand::address(&table, 0)),
        );
        k.scope(|k| {
            k.emit(
                Op::Call,
                [],
                (
                    Operand::List(vec![pair[0].into()]),
                    &twice,
                    Operand::List(vec![pair[1].into()]),
                ),
            )
        });
        let half = k.compute(Op::Cvt, [Rn, Bf16, F32], [pair[0]]);
        k.emit(Op::St, [Shared, B16], (Operand::address(tile, 2), half));
        let wide = k.compute(Op::MulWide, [S32], (count, -3));
        let done = k.compute(Op::Setp, [Lt, S64], (wide, -1_i64 << 40));
        k.emit(
            Op::St,
            [Global, F64],
            (out.at(-8), f64::from_bits(0x7FF0_0000_0000_0001)),
        );
        k.when(!done, |k| k.emit(Op::Bra, [], [&again]));
    });
    assert_eq!(
        module.finish().unwrap().to_string(),
        include_str!("kernels/built.ptx")
    );
}

#[test]
fn finishing_validates() {
    type Build = fn(&mut FunctionBuilder);
    let mistakes: [(Build, &str); 4] = [
        (
            |k| _ = k.compute(Op::Cvt, [Rn, F64, F32], [1.0_f32]),
            "`.rn` is not allowed",
        ),
        (
            |k| _ = k.compute(Op::Add, [F32], (1.0_f32, 1)),
            "not the integer 1",
        ),
        (
            |k| k.emit(Op::WgmmaFence, [Sync, Aligned], ()),
            "needs sm_90a",
        ),
        (
            |k| {
                let never_placed = k.label();
                k.emit(Op::Bra, [], [&never_placed]);
            },
            "label `$L0` is not declared",
        ),
    ];
    for (build, words) in mistakes {
        let error = kernel(build).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn validation_can_be_left_out() {
    let mut module = ModuleBuilder::new(Version::new(8, 0), Target::Sm80);
    module.kernel("k", |k| k.emit(Op::Add, [], ()));
    assert!(module.finish_unchecked().to_string().contains("\tadd;"));
}

#[test]
fn a_name_cannot_carry_code() {
    let error =
        kernel(|k| _ = k.variable(Declaration::new(StateSpace::Shared, Type::U32, "a; trap")))
            .unwrap_err();
    assert!(
        error.to_string().contains("not a PTX identifier"),
        "{error}"
    );
}
