//! The typed builder. The expected bytes are llvm-mc 22's.

mod common;

use gpuasm_hsaco::build::{mnemonic::*, modifier::*, *};
use gpuasm_hsaco::{CodeObject, Output};

fn kernel(target: &str) -> Builder {
    Builder::kernel(target.parse().unwrap(), "k")
}

fn program(builder: Builder) -> Program {
    let mut program = builder.into_program();
    program.insert_waits = false;
    program
}

#[test]
fn a_program_prints_as_the_source_that_gives_its_bytes() -> Result<(), BuildError> {
    let mut k = kernel("gfx942");
    let (data, n) = (k.pointer("data"), k.param("n", 4, 4));
    let (base, bytes, x) = (
        k.registers::<UReg>("base", 2),
        k.register::<UReg>("bytes"),
        k.register::<Reg>("x"),
    );
    let (tile, done) = (k.shared(256, 16).unwrap(), k.label());
    k.function().required_size = Some([64, 1, 1]);
    k.emit(S_LOAD_DWORDX2, (base, KERNARG, data))?;
    k.emit(S_LOAD_DWORD, (bytes, KERNARG, n))?;
    k.emit(S_WAITCNT, (vmcnt(0), lgkmcnt(0)))?;
    k.emit(S_CBRANCH_EXECZ, (done,))?;
    let buffer = k.buffer("buffer", base, bytes)?;
    k.emit(
        BUFFER_LOAD_DWORD.with(OFFEN).with(OFFSET.of(16)),
        (x, WORKITEM_ID[0], buffer, 0),
    )?;
    k.emit(V_FMA_F32.with(CLAMP), (x, -x.magnitude(), 0.5, x))?;
    k.emit(DS_WRITE_B32.with(OFFSET.of(tile + 4)), (x, x))?;
    k.place(done);
    k.emit(S_ENDPGM, ())?;
    let text = ".target gfx942

.kernel k
  .reqntid 64, 1, 1
  .param ptr data
  .param b32 n
  .ureg base[2]
  .ureg bytes
  .reg x
  .shared 256, align=16
  .ureg buffer[4]
  s_load_dwordx2 base, kernarg, data
  s_load_dword bytes, kernarg, n
  s_waitcnt vmcnt(0) lgkmcnt(0)
  s_cbranch_execz .L0
  s_mov_b64 buffer[0:1], base
  s_mov_b32 buffer[2], bytes
  s_mov_b32 buffer[3], 0x27fac
  buffer_load_dword x, workitem_id.x, buffer, 0 offen offset:16
  v_fma_f32 x, -|x|, 0.5, x clamp
  ds_write_b32 x, x offset:4
.L0:
  s_endpgm
.end
";
    let program = program(k);
    assert_eq!(program.to_string(), text);
    assert!(program.to_code_object().unwrap() == common::load(text));
    Ok(())
}

#[test]
fn each_kind_of_operand_encodes_as_in_llvm() -> Result<(), BuildError> {
    let (v, s) = (Reg::fixed, UReg::fixed);
    let mut k = kernel("gfx1100");
    k.emit(V_ADD_F32.e64(), (v(0), -Operand::from(2), 0.1f32))?;
    k.emit(V_MOV_B32.with(QUAD_PERM.of([1, 0, 3, 2])), (v(1), v(2)))?;
    k.emit(V_ADD_F16, (v(1).high(), v(2).low(), v(3).high()))?;
    k.emit(V_CMP_LT_U32, (k.vcc(), s(4), v(0)))?;
    k.emit(V_MUL_F32, (v(0), 1e-7, v(0)))?;
    k.emit(
        S_GETREG_B32,
        (s(0), Symbolic("hwreg(HW_REG_MODE, 0, 4)".into())),
    )?;
    k.emit(
        GLOBAL_LOAD_B64.with(OFFSET.of(-8)).with(GLC),
        (v(4).parts(0..2), v(2).parts(0..2), OFF),
    )?;
    k.emit(
        IMAGE_LOAD.with(DMASK.of(1)).with(DIM.of("SQ_RSRC_IMG_2D")),
        (v(0), address(&[v(7), v(3)]), s(8).parts(0..8)),
    )?;
    k.emit_pair(
        (V_DUAL_MOV_B32, (v(0), Bits(0x7fc0_0001))),
        (V_DUAL_ADD_F32, (v(1), v(2), v(3))),
    )?;
    let code = program(k).assemble(Output::Raw).unwrap().bytes;
    let words = code
        .as_chunks()
        .0
        .iter()
        .map(|word| format!("{:08x}", u32::from_le_bytes(*word)));
    assert_eq!(
        words.collect::<Vec<_>>().join(" "),
        "d5030000 2001fe82 3dcccccd 7e0202fa ff00b102 65030702 7c920004 100000ff 33d6bf95 \
         b8801801 dc565ff8 047c0002 f0000105 00020007 00000003 ca0800ff 00000702 7fc00001"
    );
    Ok(())
}

#[test]
fn any_name_stays_a_name() -> Result<(), BuildError> {
    let mut k = Builder::kernel("gfx942".parse().unwrap(), "a\n.end \"b");
    for name in [
        "x",
        "x",
        "v1",
        "vcc",
        "",
        "7",
        "clamp",
        "a b\n.end",
        "é",
        "kernarg",
        "s",
        "abs",
        "workitem_id",
    ] {
        let (parameter, value, scalar) = (
            k.param(name, 4, 4),
            k.registers::<Reg>(name, 2),
            k.register::<UReg>(name),
        );
        k.emit(S_LOAD_DWORD, (scalar, KERNARG, parameter))?;
        k.emit(V_ADD_F32.e64(), (value.part(1), scalar, WORKITEM_ID[0]))?;
    }
    k.emit(S_ENDPGM, ())?;
    let object = program(k).to_code_object().unwrap();
    let info = CodeObject::parse(&object).unwrap().info().unwrap();
    assert_eq!(
        (&*info.kernels[0].name, info.kernels[0].parameters.len()),
        ("a\n.end \"b", 13)
    );
    Ok(())
}

#[test]
fn a_refused_instruction_adds_nothing() {
    let mut k = kernel("gfx942");
    let (x, n) = (k.register::<Reg>("x"), k.param("n", 4, 4));
    for (outcome, message) in [
        (
            k.emit(S_MOV_B32, (x, 0)),
            "`s_mov_b32 x, 0`: expected a scalar register",
        ),
        (k.emit(V_MOV_B32, (x.part(1), 0)), "`x` is not an array"),
        (k.emit(V_MOV_B32, (x, f32::NAN)), "as `Bits`"),
        (
            k.emit(V_MOV_B32, (x, n.offset(4))),
            "past the end of its parameter",
        ),
        (k.emit(V_MOV_B32.with(GLC), (x, 0)), "no such modifier"),
        (k.emit(V_DUAL_MOV_B32, (x, 0)), "gfx942 has no instruction"),
        (
            k.emit(S_NOP, (Symbolic("0\n.end".into()),)),
            "not the notation",
        ),
        (k.mnemonic("v_mov_b23").map(drop), "v_mov_b32"),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(k.function().body.is_empty());
    k.registers::<Reg>("many", 300);
    assert!(
        k.emit(S_ENDPGM, ())
            .unwrap_err()
            .message
            .contains("1 to 256 registers")
    );
}

#[test]
fn a_decoded_function_can_be_edited() -> Result<(), BuildError> {
    let original = include_bytes!("fixtures/kernels.gfx1201.co");
    let mut program = CodeObject::parse(original).unwrap().to_program().unwrap();
    assert!(program.to_code_object().unwrap() == original);
    let name = program.functions[1].name().to_owned();
    let mut k = Builder::edit(program.functions.remove(1));
    let first = k.seek(true, |_| true).unwrap();
    k.remove();
    let after = k.label();
    k.emit(S_BRANCH, (after,))?;
    k.emit(S_SLEEP, (7,))?;
    k.place(after);
    program.functions.insert(1, k.finish());
    let (before, after) = (
        common::lines_of(original, &name),
        common::lines_of(&program.to_code_object().unwrap(), &name),
    );
    assert_eq!(
        (&*before[0], &*after[1], &after[3]),
        (first.text(), "s_sleep 7", &before[1])
    );
    assert_eq!(
        after[0],
        format!("s_branch {}", after[2].trim_end_matches(':'))
    );
    Ok(())
}
