//! The builder makes the same cubin as the parser.

use gpuasm_cubin::build::keyword::{DESC, GDESC, GSB0, SR_TID};
use gpuasm_cubin::build::mnemonic::*;
use gpuasm_cubin::build::modifier::{self as m, _64, E};
use gpuasm_cubin::build::*;
use gpuasm_cubin::{AssembleOptions, Cubin, Target, assemble};
use gpuasm_sass::{Control, Schedule};
use gpuasm_syntax::Sources;

fn assembled(target: Target, body: &str) -> Vec<u8> {
    let text = format!(".target {target}\n.kernel k\n{body}\n.end\n");
    let sources = Sources::new();
    let text = sources.add("k.sass", text.as_bytes()).unwrap();
    assemble(&sources, text, &AssembleOptions::default())
        .unwrap()
        .bytes
}

const LOOP: &str = "
    .param u64 data
    .param u32 count
    .reg i, x, n
    .reg64 p
    .pred more
    S2R i, SR_TID.X
    LDC.64 p, data
    LDC n, count
    IMAD.WIDE.U32 p, i, 0x4, p
    LDG.E x, [p.64+0x10]
  again:
    FFMA.FTZ x, -|x|, 0.1, x
    IMAD n, n, 0x1, R20
    ISETP.GT.AND more, PT, n, RZ, !PT
    @!more BRA again
    STG.E [p.64], x
    EXIT";

fn built_loop(target: Target) -> Result<Builder, BuildError> {
    let mut k = Builder::kernel(target, "k");
    let (data, count) = (k.param("data", 8, 8), k.param("count", 4, 4));
    let [i, x, n] = ["i", "x", "n"].map(|name| k.register::<Reg>(name));
    let (p, more) = (k.registers::<Reg>("p", 2), k.register::<Pred>("more"));
    k.emit(S2R, (i, SR_TID.dot(m::X)))?;
    k.emit(LDC.with(_64), (p, data))?;
    k.emit(LDC, (n, count))?;
    k.emit(IMAD.with(m::WIDE).with(m::U32), (p, i, 4, p))?;
    k.emit(LDG.with(E), (x, at(p.dot(_64)) + 0x10))?;
    let again = k.label();
    k.place(again);
    k.emit(FFMA.with(m::FTZ), (x, -x.magnitude(), 0.1, x))?;
    k.emit(IMAD, (n, n, 1, Reg::fixed(20)))?;
    k.emit(ISETP.with(m::GT).with(m::AND), (more, PT, n, RZ, !PT))?;
    k.emit(BRA.when(!more), (again,))?;
    k.emit(STG.with(E), (at(p.dot(_64)), x))?;
    k.emit(EXIT, ())?;
    Ok(k)
}

#[test]
fn a_loop_with_named_registers_is_the_same_on_every_target() {
    for target in Target::all().filter(|target| target.sm() >= 70) {
        let built = built_loop(target)
            .unwrap()
            .into_program()
            .to_cubin()
            .unwrap();
        assert!(built == assembled(target, LOOP), "{target}");
    }
}

#[test]
fn unusual_operands_are_the_same_as_in_text() -> Result<(), BuildError> {
    let target: Target = "sm_90a".parse().unwrap();
    let (r, ur) = (Reg::fixed, UReg::fixed);
    let code = Control {
        wait: 5,
        read: None,
        write: Some(2),
        yields: true,
        stall: 3,
    };
    let mut k = Builder::kernel(target, "k");
    k.emit(
        LDG.with(E).control(code),
        (r(2), at(r(4).dot(_64)).indexed(DESC, ur(6))),
    )?;
    k.emit(LDC, (r(0), constant(3, at(r(1)) + 8)))?;
    k.emit(MOV, (r(0), Bits(1.5f32.to_bits().into())))?;
    k.emit(HFMA2, (r(0), -RZ, r(2).dot(m::H1_H1), 1.0, -0.0))?;
    k.emit(IADD3.with(m::X), (r(0), !r(1), -1, RZ, Pred::fixed(0), !PT))?;
    k.emit(
        HGMMA.with(m::_64X16X16).with(m::F32),
        (r(24), at(ur(4)).within(GDESC).dot(m::TNSPB), r(24), GSB0),
    )?;
    k.emit(RET.with(m::ABS).with(m::NODEC), (r(20), 0))?;
    let text = "[B0-2---:R-:W2:Y:S03] LDG.E R2, desc[UR6][R4.64]
        LDC R0, c[0x3][R1+0x8]
        MOV R0, 0x3fc00000
        HFMA2 R0, -RZ, R2.H1_H1, 1, -0.0
        IADD3.X R0, ~R1, -0x1, RZ, P0, !PT
        HGMMA.64x16x16.F32 R24, gdesc[UR4].tnspB, R24, gsb0
        RET.ABS.NODEC R20 0x0";
    assert!(k.into_program().to_cubin().unwrap() == assembled(target, text));
    Ok(())
}

#[test]
fn a_bad_operand_is_an_error_that_names_the_instruction() {
    let mut k = Builder::kernel("sm_80".parse().unwrap(), "k");
    let (x, done) = (k.register::<Reg>("x"), k.register::<Pred>("done"));
    let data = k.param("data", 4, 4);
    for (result, instruction, says) in [
        (
            k.emit(FADD, (x, x, done)),
            "FADD x, x, done",
            "FADD Rn, Rn, float",
        ),
        (
            k.emit(FADD, (x, x, 1)),
            "FADD x, x, 0x1",
            "a float's value or its bits",
        ),
        (
            k.emit(DADD, (x, RZ, RZ)),
            "DADD x, RZ, RZ",
            "2 registers wide",
        ),
        (
            k.emit(MOV, (x.part(1), data)),
            "MOV x[1], data",
            "no part 1",
        ),
        (
            k.emit(MOV, (x, data.offset(4))),
            "MOV x, data",
            "past the end",
        ),
        (
            k.emit(LDS, (x, at(x) + (1 << 23))),
            "LDS x, [x+0x800000]",
            "out of range",
        ),
        (k.emit(EXIT.when(x), ()), "@x EXIT", "predicate"),
        (
            k.emit(ELECT, (done, URZ, PT)),
            "ELECT done, URZ, PT",
            "not of sm_80",
        ),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.instruction, instruction);
        assert!(error.to_string().contains(says), "{error}");
    }
    assert_eq!(k.finish().lines().count(), 0);
}

#[test]
fn a_decoded_kernel_can_be_changed() {
    let target: Target = "sm_90".parse().unwrap();
    let cubin = assembled(target, LOOP);
    let mut program = Cubin::parse(&cubin).unwrap().to_program().unwrap();
    let mut k = Builder::edit(target, program.functions.remove(0));
    let old = k
        .seek(true, |line| line.instruction.mnemonic() == FFMA.name())
        .unwrap()
        .instruction;
    let x = Reg::fixed(old.registers().next().unwrap().register.index);
    k.remove();
    k.emit(NOP, ()).unwrap();
    k.emit(FMUL.control(old.control()), (x, x, 3.0)).unwrap();
    program.functions.push(k.finish());

    let edited = program.to_cubin().unwrap();
    let program = Cubin::parse(&edited).unwrap().to_program().unwrap();
    let code: Vec<_> = program.functions[0]
        .lines()
        .map(|line| line.instruction)
        .collect();
    let find = |name| {
        code.iter()
            .position(|instruction| instruction.mnemonic() == name)
    };
    let (product, branch) = (find("FMUL").unwrap(), find("BRA").unwrap());
    assert_eq!(find("FFMA"), None);
    assert!(code[product].to_string().ends_with(", 3 ;"));
    // The loop now starts at the NOP.
    assert_eq!(
        code[branch].branch_target(16 * branch as u64),
        Some(16 * (product as u64 - 1))
    );
}

#[test]
fn a_kernel_with_a_carry_and_a_call_is_the_same_before_sm_70() -> Result<(), BuildError> {
    const SOURCE: &str = "
        .param u64 data
        .reg i
        .reg64 p
        .pred more
        S2R i, SR_TID.X
        IADD p.lo.CC, i, data
        IADD.X p.hi, RZ, data+4
        PBK done
      again:
        IADD32I i, i, -0x1
        ISETP.GT.AND more, PT, i, RZ, PT
        @!more BRK
        CAL store
        BRA again
      done:
        EXIT
      store:
        MOV32I R9, 32@lo(k)
        ST.E [p], R9
        RET";
    for target in Target::all().filter(|target| target.sm() < 70) {
        let mut k = Builder::kernel(target, "k");
        let (data, i) = (k.param("data", 8, 8), k.register::<Reg>("i"));
        let (p, more) = (k.registers::<Reg>("p", 2), k.register::<Pred>("more"));
        let [again, done, store] = [(); 3].map(|()| k.label());
        k.emit(S2R, (i, SR_TID.dot(m::X)))?;
        k.emit(IADD, (p.dot(m::CC), i, data))?;
        k.emit(IADD.with(m::X), (p.part(1), RZ, data.offset(4)))?;
        k.emit(PBK, (done,))?;
        k.place(again);
        k.emit(IADD32I, (i, i, -1))?;
        k.emit(ISETP.with(m::GT).with(m::AND), (more, PT, i, RZ, PT))?;
        k.emit(BRK.when(!more), ())?;
        k.emit(CAL, (store,))?;
        k.emit(BRA, (again,))?;
        k.place(done);
        k.emit(EXIT, ())?;
        k.place(store);
        k.emit(MOV32I, (Reg::fixed(9), Symbol::Low("k".into())))?;
        k.emit(ST.with(E), (at(p), Reg::fixed(9)))?;
        k.emit(RET, ())?;
        let built = k.into_program().to_cubin().unwrap();
        assert!(built == assembled(target, SOURCE), "{target}");
    }
    Ok(())
}

#[test]
fn a_scheduling_byte_is_kept_on_kepler_and_refused_elsewhere() {
    let exit = EXIT.schedule(Schedule(0x2e));
    let target = "sm_35".parse().unwrap();
    let mut k = Builder::kernel(target, "k");
    k.emit(exit.clone(), ()).unwrap();
    assert!(k.into_program().to_cubin().unwrap() == assembled(target, "[S14] EXIT"));
    let refused = Builder::kernel("sm_50".parse().unwrap(), "k").emit(exit, ());
    assert!(refused.unwrap_err().message.contains("scheduling bytes"));
}
