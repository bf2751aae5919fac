//! Files for sm_20 to sm_30. The expected values are those of cubins that CUDA 4 and 9.2 wrote.

mod common;

use common::*;
use gpuasm_cubin::{Cubin, attribute as id};
use gpuasm_elf::{Class, Elf};

/// Two kernels, the first with a jump table.
fn source(target: &str, bits: u32) -> String {
    format!(
        ".target {target}
.address_size {bits}
.variable weights, constant
  .long 1, 2
.end
.kernel pick
  .param u32 selector
  .param u{bits} out
  .shared tile, 128
  MOV R4, selector ;
  BRX c[0x10][R4] ; .targets first, second
first:
  MOV R5, weights ;
  BAR.RED.POPC RZ, RZ ;
second:
  EXIT ;
  .constants
  .zero 8
.end
.kernel other
  EXIT ;
.end"
    )
}

#[test]
fn a_file_for_fermi_is_laid_out_as_by_cuda_4() {
    for (bits, class, flags, size) in [
        (32, Class::Elf32, 0x14_0114, 8),
        (64, Class::Elf64, 0x14_0514, 16),
    ] {
        let file = asm(&source("sm_20", bits));
        let elf = Elf::parse(&file).unwrap();
        let header = &elf.header;
        assert_eq!(
            (
                header.class,
                header.abi_version,
                header.version,
                header.flags
            ),
            (class, 4, 1, flags)
        );
        let names: Vec<_> = elf.sections[4..]
            .iter()
            .map(|section| String::from_utf8_lossy(&section.name))
            .collect();
        assert_eq!(
            names.join(" "),
            ".text.pick .nv.constant0.pick .nv.constant16.pick .nv.info.pick .nv.shared.pick \
             .text.other .nv.constant0.other .nv.constant2 .nv.info"
        );
        // One barrier and six registers.
        let code = &elf.sections[4];
        assert_eq!((code.flags, code.info >> 24, code.size), (0x10_0006, 6, 40));
        assert_eq!((elf.sections[7].kind, elf.sections[7].flags), (1, 2));
        assert_eq!(
            attribute(&file, "pick", id::PARAM_CBANK).unwrap()[1],
            size << 16 | 0x20
        );

        let symbol = (code.info & 0xff_ffff) << 8;
        let segments: Vec<_> = elf
            .segments
            .iter()
            .map(|segment| (segment.kind, segment.flags))
            .collect();
        let own = 0x6000_0000;
        assert_eq!(
            segments,
            [
                (6, 5),
                (own, symbol | 5),
                (own, symbol | 6),
                (own, (symbol + 0x100) | 5),
                (1, 5)
            ]
        );
        assert_eq!(
            elf.segments[1].offset + elf.segments[1].file_size,
            elf.sections[7].offset + elf.sections[7].size
        );
        assert_eq!(elf.segments[2].memory_size, 128);

        assert_eq!(listing(&file, "pick")[2], "MOV R5, c[0x2][0x0]");
        let info = Cubin::parse(&file).unwrap().info();
        assert_eq!(
            (
                info.kernels[0].parameters.len(),
                info.kernels[0].barriers,
                info.variables.len()
            ),
            (2, 1, 1)
        );
        assert!(asm(&dis(&file)) == file);
    }
}

#[test]
fn a_table_of_distances_follows_an_edit() {
    let old = asm(&source("sm_20", 32));
    assert_eq!(words(&old, ".nv.constant16.pick"), [0, 16]);
    let text = dis(&old);
    let new = asm(&insert_before(
        &insert_before(&text, ".L_10:", "NOP\n"),
        "BAR",
        "NOP\n",
    ));
    assert_eq!(words(&new, ".nv.constant16.pick"), [8, 32]);
    assert_refused(
        &source("sm_20", 32).replace(".zero 8", ".zero 4"),
        "passes the end",
    );
}

#[test]
fn a_file_for_sm_30_is_laid_out_as_by_cuda_9() {
    for (bits, flags) in [(32, 0x1e_011e), (64, 0x1e_051e)] {
        let file = asm(&format!(
            ".target sm_30\n.address_size {bits}\n.kernel k\n.param u32 n\nS2R R0, SR_CTAID.X\nEXIT\n.end"
        ));
        let header = Elf::parse(&file).unwrap().header;
        assert_eq!(
            (header.abi_version, header.version, header.flags),
            (7, 92, flags)
        );
        assert_eq!(attribute(&file, "k", id::PARAM_CBANK).unwrap()[1], 0x4_0140);
        for (id, value) in [
            (id::MAXREG_COUNT, 63),
            (id::S2RCTAID_INSTR_OFFSETS, 8),
            (id::EXIT_INSTR_OFFSETS, 0x10),
        ] {
            assert_eq!(attribute(&file, "k", id), Some(vec![value]));
        }
        assert_eq!(attribute(&file, "k", id::CUDA_API_VERSION), None);
    }
}

#[test]
fn the_limits_of_the_target_hold() {
    let kernel =
        |target: &str, line: &str| format!(".target {target}\n.kernel k\n{line}\nEXIT\n.end");
    assert_refused(&kernel("sm_20", ".regcount 64"), "at most 63 registers");
    assert_refused(
        &kernel("sm_20", ".param b8 table[4097]"),
        "limit of 4096 bytes",
    );
    assert_refused(
        &kernel("sm_52", ".param b8 table[4353]"),
        "limit of 4352 bytes",
    );
    assert_refused(&kernel("sm_70", ".address_size 32"), "64 bits on sm_70");
    assert_refused(&kernel("sm_20", ".address_size 16"), "32 or 64 bits");
    assert_refused(
        &kernel(
            "sm_30",
            "MOV R0, table\n.end\n.variable table, global\n.end\n.kernel j",
        ),
        "has 64 bits",
    );
}

#[test]
fn a_bank_that_is_too_short_for_the_parameters_stays_so() {
    let file = asm(&source("sm_20", 32));
    let mut elf = Elf::parse(&file).unwrap();
    elf.sections[5].size = 0x24;
    elf.sections[5].data = Some(vec![0; 0x24].into());
    let damaged = elf.to_bytes().unwrap();
    assert!(asm(&dis(&damaged)) == damaged);
}
