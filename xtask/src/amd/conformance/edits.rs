//! Code that grows: with a NOP before every instruction, all must reach what it reached.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::reach::{self, NOP, Spot};
use super::{gpuasm, readers};
use crate::amd::corpus;
use crate::amd::llvm::tool;
use crate::{cache, process, product};

/// A longer function could grow past the reach of its branches.
const MOST_LINES: usize = 8000;
/// Makes clang reach far labels through `s_getpc_b64`.
const LONG_BRANCHES: [&str; 2] = ["-mllvm", "-amdgpu-s-branch-bits=6"];

#[derive(Default)]
struct Tally {
    objects: usize,
    nops: usize,
    branches: usize,
    addresses: usize,
}

impl Tally {
    /// Requires that `edited` is `original` with `nops` more NOPs.
    fn compare(&mut self, original: &Path, edited: &Path, nops: usize) -> Result<()> {
        let ((before, old_nops), (after, new_nops)) =
            (reach::read(original)?, reach::read(edited)?);
        ensure!(
            nops > 0 && new_nops == old_nops + nops,
            "{old_nops} NOPs and {nops} more have become {new_nops}"
        );
        ensure!(before.keys().eq(after.keys()), "the functions differ");
        for ((name, before), after) in before.iter().zip(after.values()) {
            ensure!(before.len() == after.len(), "{name} has other instructions");
            for (before, after) in before.iter().zip(after) {
                ensure!(
                    before == after && !matches!(before.1, Some(Spot::Nowhere(_))),
                    "in {name}, {before:?} is now {after:?}"
                );
                self.branches += usize::from(before.1.is_some() && before.0.contains("branch"));
                self.addresses += usize::from(before.1.is_some() && before.0.starts_with("s_add"));
            }
        }
        (self.objects, self.nops) = (self.objects + 1, self.nops + nops);
        readers::by_both(edited).map(drop)
    }

    /// Edits the source of the whole of `object`.
    fn reassemble(&mut self, object: &Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let (source, edited) = (
            scratch.path().join("edited.s"),
            scratch.path().join("edited.co"),
        );
        let nops = write_with_nops(gpuasm("dis", object)?, &source)?;
        fs::write(&edited, gpuasm("asm --no-check -o -", &source)?)?;
        self.compare(object, &edited, nops)
    }

    fn print(&self, what: &str) -> Result<()> {
        let Self {
            objects,
            nops,
            branches,
            addresses,
        } = self;
        println!(
            "{what}: {objects} code objects with {nops} NOPs; {branches} branches and {addresses} PC-relative addresses reach what they did"
        );
        ensure!(
            *branches > 0 && *addresses > 0,
            "there was nothing to follow"
        );
        Ok(())
    }
}

/// Writes `source` to `file` with a NOP before each instruction of its functions. Returns their number.
fn write_with_nops(source: Vec<u8>, file: &Path) -> Result<usize> {
    let (mut text, mut nops) = (String::new(), 0);
    for piece in String::from_utf8(source)?.split_inclusive(", @function\n") {
        let function = piece.split_once("\n.size ").map_or("", |parts| parts.0);
        let is_short = function.lines().count() < MOST_LINES;
        for line in function.split_inclusive('\n') {
            if is_short && line.starts_with("  ") && !line.starts_with("  .") {
                text.extend(["  ", NOP, "\n"]);
                nops += 1;
            }
            text.push_str(line);
        }
        text.push_str(&piece[function.len()..]);
    }
    fs::write(file, text)?;
    Ok(nops)
}

pub fn run(quick: bool) -> Result<()> {
    let mut tally = Tally::default();
    for target in super::targets(true).filter(|target| target.generation() >= 8) {
        for flags in [&LONG_BRANCHES[..], &[], &["-O0"]]
            .iter()
            .take(if quick { 1 } else { 3 })
        {
            let name = target.chip().name;
            tally
                .reassemble(&corpus::compiled(name, flags)?)
                .with_context(|| format!("{name} {}", flags.join(" ")))?;
        }
    }
    tally.print("clang's kernels, through `asm`")?;
    libraries(quick)?;
    [&[][..], &["--offload-compress"]]
        .into_iter()
        .try_for_each(programs)
}

/// Patches every function of one target of a real library.
fn libraries(quick: bool) -> Result<()> {
    let rocrand = corpus::rocrand()?;
    let mut cases = vec![(rocrand.clone(), "gfx1030")];
    if !quick {
        cases.extend(["gfx803", "gfx90a:xnack+"].map(|target| (rocrand.clone(), target)));
        cases.extend([
            (corpus::cupy("random", "_generator_api")?, "gfx1201"),
            (corpus::cupy("cuda", "thrust")?, "gfx942"),
        ]);
    }
    let mut tally = Tally::default();
    for (library, target) in cases {
        let mut check = || {
            let scratch = tempfile::tempdir()?;
            let [source, patched, before, after] =
                ["edited.s", "patched", "before", "after"].map(|name| scratch.path().join(name));
            let info: serde_json::Value = serde_json::from_slice(&gpuasm(
                &format!("info --json --arch {target}"),
                &library,
            )?)?;
            let kernels = info["modules"][0]["kernels"]
                .as_array()
                .context("it has no kernels")?;
            let names = kernels
                .iter()
                .take(100)
                .filter_map(|kernel| kernel["name"].as_str());
            let words: String = names.map(|name| format!(" --kernel {name}")).collect();
            let nops = write_with_nops(
                gpuasm(&format!("dis --arch {target}{words}"), &library)?,
                &source,
            )?;
            process::output(
                product::command()?
                    .args(["patch", "--no-check"])
                    .args([&library, &source])
                    .arg("-o")
                    .arg(&patched),
            )?;
            for (file, folder) in [(&library, &before), (&patched, &after)] {
                process::output(
                    product::command()?
                        .args(["extract", "--arch", target])
                        .arg(file)
                        .arg("-o")
                        .arg(folder),
                )?;
            }
            tally.compare(
                &cache::files_in(&before)?[0],
                &cache::files_in(&after)?[0],
                nops,
            )
        };
        check().with_context(|| format!("{} for {target}", library.display()))?;
    }
    tally.print("ROCm's and CuPy's libraries, through `patch`")
}

/// Patches an object, an archive, a library and a program from clang, and runs what comes of each.
fn programs(flags: &[&str]) -> Result<()> {
    const TARGETS: [&str; 2] = ["gfx1100", "gfx942"];
    let (scratch, source) = (
        tempfile::tempdir()?,
        product::root().join("tests/kernels/amd/host.hip"),
    );
    let run = |mut command: Command, words: &str| {
        process::output(command.current_dir(&scratch).args(words.split(' ')))
    };
    let file = |name: &str| scratch.path().join(name);
    for name in ["first", "second"] {
        let object = cache::file(
            &format!(
                "amd-kernels/host.{}",
                cache::key((fs::read(&source)?, name, flags))
            ),
            || {
                let mut clang = tool("clang")?;
                clang.args([
                    "-nogpulib",
                    "-nogpuinc",
                    "-O2",
                    "-fPIC",
                    "-c",
                    "-o",
                    "-",
                    "-fhip-new-launch-api",
                    &format!("-DKERNEL={name}"),
                ]);
                process::output(
                    clang
                        .args(TARGETS.map(|target| format!("--offload-arch={target}")))
                        .args(flags)
                        .arg(&source),
                )
            },
        )?;
        fs::copy(object, file(&format!("{name}.o")))?;
    }
    fs::copy(&source, file("main.cpp"))?;
    run(Command::new("c++"), "-c -fPIC main.cpp")?;
    run(Command::new("c++"), "-shared first.o second.o -o both.so")?;
    run(Command::new("c++"), "main.o first.o second.o -o program")?;
    run(Command::new("ar"), "rc both.a first.o second.o")?;

    // Numbers that do not compress make the kernel outgrow its room.
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..3000)
        .map(|_| format!("\n  s_mov_b32 m0, {}", random.u32(..)))
        .collect();
    let text = String::from_utf8(run(
        product::command()?,
        "dis first.o --arch gfx1100 --kernel first",
    )?)?;
    fs::write(
        file("edited.s"),
        text.replace("\nfirst:", &format!("\nfirst:{noise}")),
    )?;
    let object = |holder: &str, target: &str| {
        let source = run(
            product::command()?,
            &format!("dis {holder} --arch {target}"),
        )?;
        fs::write(file("whole.s"), source)?;
        run(product::command()?, "asm --no-check whole.s -o -")
    };
    fs::write(file("old.co"), object("first.o", TARGETS[0])?)?;
    let edited = run(product::command()?, "patch old.co edited.s -o -")?;
    let wanted = [
        [edited, object("first.o", TARGETS[1])?],
        [
            object("second.o", TARGETS[0])?,
            object("second.o", TARGETS[1])?,
        ],
    ];

    for (holder, link) in [
        ("first.o", "main.o new.first.o second.o"),
        (
            "both.a",
            "main.o -Wl,--whole-archive new.both.a -Wl,--no-whole-archive",
        ),
        ("both.so", "main.o -Wl,--no-as-needed ./new.both.so"),
        ("program", ""),
    ] {
        run(
            product::command()?,
            &format!("patch {holder} edited.s -o new.{holder}"),
        )?;
        if !link.is_empty() {
            run(Command::new("c++"), &format!("{link} -o new.program"))?;
        }
        run(Command::new(file("new.program")), "")?;
        for (number, wanted) in wanted.iter().enumerate() {
            for (target, wanted) in TARGETS.iter().zip(wanted) {
                let isa = format!("amdgcn-amd-amdhsa--{target}");
                let words = format!(
                    "--unbundle --type=o --input=bundle{number} --targets=hipv4-{isa} --output=unbundled --verbose"
                );
                let said = tool("clang-offload-bundler")?
                    .current_dir(&scratch)
                    .args(words.split(' '))
                    .output()?
                    .stderr;
                let said = String::from_utf8_lossy(&said);
                ensure!(
                    fs::read(file("unbundled"))? == *wanted,
                    "{holder}: clang-offload-bundler finds other code for {target}: {said}"
                );
                if flags.is_empty() {
                    ensure!(
                        run(readers::comgr()?, &format!("bundle{number} {isa}"))? == *wanted,
                        "{holder}: comgr finds other code for {target}"
                    );
                } else {
                    ensure!(
                        said.contains("Hashes match: Yes"),
                        "{holder}: clang-offload-bundler says {said}"
                    );
                }
            }
            fs::remove_file(file(&format!("bundle{number}")))?;
        }
    }
    let (kind, readers) = if flags.is_empty() {
        ("plain", "clang-offload-bundler and comgr")
    } else {
        ("compressed", "clang-offload-bundler")
    };
    println!(
        "{kind} bundles that outgrow an object, an archive, a library and a program: each registers the new code, as read by {readers}"
    );
    Ok(())
}
