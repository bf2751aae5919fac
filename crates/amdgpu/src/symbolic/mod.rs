//! Operands that are numbers with a spelling of their own, written and read.

mod read;
mod write;

use gpuasm_amdgpu_description::chips::RDNA2;
use gpuasm_amdgpu_description::{Field, Kind};

pub use self::read::{call, number_in, one_of, read, twice};
pub use self::write::write;
use crate::Target;

pub const VERSIONS: [(&str, u32); 7] = [
    ("UC_VERSION_GFX7", 0),
    ("UC_VERSION_GFX10", 4),
    ("UC_VERSION_GFX11", 6),
    ("UC_VERSION_GFX12", 9),
    ("UC_VERSION_W64_BIT", 0x2000),
    ("UC_VERSION_W32_BIT", 0x4000),
    ("UC_VERSION_MDP_BIT", 0x8000),
];

/// `depctr_hold_cnt` came with gfx1030.
const DEPENDENCIES: [(&str, Field); 7] = [
    ("depctr_hold_cnt", Field::new(7, 1)),
    ("depctr_sa_sdst", Field::new(0, 1)),
    ("depctr_va_vdst", Field::new(12, 4)),
    ("depctr_va_sdst", Field::new(9, 3)),
    ("depctr_va_ssrc", Field::new(8, 1)),
    ("depctr_va_vcc", Field::new(1, 1)),
    ("depctr_vm_vsrc", Field::new(2, 3)),
];

#[rustfmt::skip]
const DELAYS: &[&str] = &[
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2",
    "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
];
const DELAY_PARTS: [(&str, Field, &[&str]); 3] = [
    ("instid0", Field::new(0, 4), DELAYS),
    (
        "instskip",
        Field::new(4, 3),
        &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"],
    ),
    ("instid1", Field::new(7, 4), DELAYS),
];
const INDEX_MODES: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];
const PARAMETERS: [&str; 3] = ["p10", "p20", "p0"];

/// The counters that `s_waitcnt` or `s_waitcnt_depctr` waits for.
pub fn counters(target: Target, kind: Kind) -> &'static [(&'static str, Field)] {
    const fn waits(vm: Field, exp: Field, lgkm: Field) -> [(&'static str, Field); 3] {
        [("vmcnt", vm), ("expcnt", exp), ("lgkmcnt", lgkm)]
    }
    const SPLIT: Field = Field([(0, 4), (14, 2), (0, 0), (0, 0)]);
    match target.generation() {
        _ if kind == Kind::Depctr => &DEPENDENCIES[usize::from(!target.chip().has(RDNA2))..],
        ..9 => const { &waits(Field::new(0, 4), Field::new(4, 3), Field::new(8, 4)) },
        9 => const { &waits(SPLIT, Field::new(4, 3), Field::new(8, 4)) },
        10 => const { &waits(SPLIT, Field::new(4, 3), Field::new(8, 6)) },
        _ => const { &waits(Field::new(10, 6), Field::new(0, 3), Field::new(4, 6)) },
    }
}

/// The value that waits for nothing.
fn no_wait(counters: &[(&str, Field)]) -> u128 {
    counters
        .iter()
        .fold(0, |bits, (_, field)| bits | field.mask())
}

/// The names of the operations of a message. It needs one if it has any.
fn operations(target: Target, message: &str) -> &'static [&'static str] {
    match message {
        "MSG_GS" => &["", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"],
        "MSG_GS_DONE" => &["GS_OP_NOP", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"],
        "MSG_SYSMSG" if target.generation() < 9 => &[
            "",
            "SYSMSG_OP_ECC_ERR_INTERRUPT",
            "SYSMSG_OP_REG_RD",
            "SYSMSG_OP_HOST_TRAP_ACK",
            "SYSMSG_OP_TTRACE_PC",
        ],
        "MSG_SYSMSG" => &[
            "",
            "SYSMSG_OP_ECC_ERR_INTERRUPT",
            "SYSMSG_OP_REG_RD",
            "",
            "SYSMSG_OP_TTRACE_PC",
        ],
        _ => &[],
    }
}

fn export_target(target: Target, value: u32) -> Option<String> {
    let generation = target.generation();
    Some(match value {
        0..8 => format!("mrt{value}"),
        8 => "mrtz".to_owned(),
        9 if generation < 11 => "null".to_owned(),
        12..=16 if value < 16 || generation >= 10 => format!("pos{}", value - 12),
        20 if generation >= 10 => "prim".to_owned(),
        21 | 22 if generation >= 11 => format!("dual_src_blend{}", value - 21),
        32.. if generation < 11 => format!("param{}", value - 32),
        _ => return None,
    })
}
