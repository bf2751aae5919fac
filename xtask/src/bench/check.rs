//! Checking against assembling, on one kernel and on one of ten times its size.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Options, heading, row};
use crate::measure::median;
use crate::process;

/// Ten instructions: a loop, a branch around a store, and a load that the next piece waits for.
const PIECE: &str = "1: LDS R4, [R0]
FFMA R5, R4, R6, R5
IADD3 R0, R0, 0x4, RZ
ISETP.LT.AND P0, PT, R0, R8, PT
@P0 BRA 1b
FSETP.GT.AND P1, PT, R5, RZ, PT
@P1 BRA 2f
STS [R0], R5
2: MUFU.RCP R7, R5
LDG.E R6, desc[UR4][R2.64]
";

pub fn run(_: &Options, gpuasm: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let command = |arguments: &str| {
        let mut command = Command::new(gpuasm);
        command.current_dir(&scratch).args(arguments.split(' '));
        command
    };
    for count in [25_000, 250_000] {
        let body = PIECE.repeat(count / PIECE.lines().count());
        let source = format!(".target sm_90\n.kernel k\n3: {body}@P2 BRA 3b\nEXIT\n.end\n");
        fs::write(scratch.path().join("open.sass"), source)?;
        process::output(&mut command("asm open.sass -o k.cubin"))?;
        process::output(&mut command("dis k.cubin -o k.sass"))?;
        heading(&format!(
            "One loop around {count} instructions, with a branch in every five"
        ));
        let assembling = "asm --no-check k.sass -o -";
        let peer = median(&mut command(assembling), 9)?;
        row(assembling, peer, peer, None);
        for (arguments, goal) in [
            ("dis k.cubin", None),
            ("check k.cubin", Some(1)),
            ("asm --no-check open.sass -o -", None),
        ] {
            row(arguments, median(&mut command(arguments), 9)?, peer, goal);
        }
    }
    Ok(())
}
