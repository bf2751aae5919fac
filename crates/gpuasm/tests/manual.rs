//! The examples of the manual work.
//!
//! A block marked `asm NAME` is saved under that name, and one marked just `asm` must pass `check`.
//! Of a block marked `sh`, the `gpuasm` and `sed` commands are run. Each page has a folder of its own.
#![cfg(all(unix, feature = "cli", feature = "amd", feature = "nvidia"))]

mod shell;

use std::fs;
use std::path::Path;

use rayon::prelude::*;

/// Makes the files that the examples take for granted.
const FILES: &str = r#"set -e
ln -s "$ROOT/examples" "$ROOT/crates" .
mkdir patched
gpuasm asm sm_80.cubin sm_90a.cubin -o saxpy.o
cc -shared saxpy.o -o libsaxpy.so
cp libsaxpy.so libfoo.so
cp "$ROOT/crates/hsaco/tests/fixtures/kernels.hipfb" .
printf '.section .hip_fatbin,"a"\n.p2align 12\n.incbin "kernels.hipfb"\n.section .note.GNU-stack,""\n' | cc -shared -xassembler - -o libhip.so
cp sm_80.cubin ampere.cubin; cp sm_80.ptx fallback.ptx; cp sm_90a.cubin kernel.cubin
cp examples/amd/scale.s kernel.s; cp examples/nvidia/hopper.sass .; cp examples/nvidia/saxpy.sass portable.sass
gpuasm dis kernel.cubin -o kernel.sass"#;

/// Runs a page's examples, and returns how many there are.
fn follow(page: &Path) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let folder = shell::folder();
    let mut commands = Vec::new();
    for (index, block) in text.split("```").enumerate().skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if kind == "sh" {
            let is_ours = |line: &&str| line.starts_with("gpuasm ") || line.starts_with("sed ");
            commands.extend(body.lines().filter(is_ours).map(str::to_owned));
        } else if let Some(name) = kind.strip_prefix("asm ") {
            fs::write(folder.path().join(name), body).unwrap();
        } else if kind == "asm" {
            fs::write(folder.path().join(index.to_string()), body).unwrap();
            commands.push(format!("gpuasm check {index}"));
        }
    }
    if !commands.is_empty() {
        assert_eq!(shell::run(FILES, folder.path()), "");
    }
    for command in &commands {
        let printed = shell::run(command, folder.path());
        assert!(
            !printed.contains("[exit "),
            "{}: {command}\n{printed}",
            page.display()
        );
    }
    commands.len()
}

#[test]
fn the_manuals_commands_succeed() {
    let mut pages = shell::files_in("../../docs");
    pages.push(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../README.md"));
    let count: usize = pages.par_iter().map(|page| follow(page)).sum();
    assert!(count >= 25, "only {count} examples were found");
}
