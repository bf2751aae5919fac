//! Kernels from scratch agree with ptxas, satisfy the vendor's readers, and link with nvlink.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{Options, show};
use crate::{kernels, nvidia, process, product};

const TARGETS: &[&str] = &[
    "sm_35", "sm_37", "sm_50", "sm_52", "sm_53", "sm_60", "sm_61", "sm_62", "sm_70", "sm_72",
    "sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_100a",
    "sm_101", "sm_103", "sm_107", "sm_110", "sm_120", "sm_121",
];
const QUICK_TARGETS: &[&str] = &["sm_35", "sm_53", "sm_70", "sm_80", "sm_90a", "sm_120"];

/// The attributes that decide how a kernel is launched.
const LAUNCH: &[&str] = &[
    "PARAM_CBANK",
    "CBANK_PARAM_SIZE",
    "KPARAM_INFO",
    "KPARAM_INFO_V2",
    "REQNTID",
    "MAX_THREADS",
    "CTA_PER_CLUSTER",
    "EXPLICIT_CLUSTER",
    "MAX_CLUSTER_RANK",
    "CTAIDZ_USED",
    "NUM_BARRIERS",
    "MAXREG_COUNT",
    "SW_WAR",
    "RESERVED_SMEM_USED",
    "VRC_CTA_INIT_COUNT",
];

pub fn run(options: &Options) -> Result<()> {
    product::command()?;
    let targets = if options.quick {
        QUICK_TARGETS
    } else {
        TARGETS
    };
    let check = |&arch: &&str| {
        let target = Target {
            arch,
            sm: nvidia::sm_number(arch)?,
            folder: tempfile::tempdir()?,
        };
        if !options.takes(target.sm) {
            return Ok(false);
        }
        target.signatures(64).context("signatures")?;
        if target.sm < 50 {
            target
                .signatures(32)
                .context("signatures with 32-bit addresses")?;
        }
        target.examples()?;
        // nvlink 13 does not know the targets that only CUDA 12 has.
        if !matches!(target.sm, 70 | 72 | 101) {
            target.link().context("linking")?;
        }
        anyhow::Ok(true)
    };
    let outcomes: Vec<_> = targets
        .par_iter()
        .map(|arch| check(arch).map_err(|error| format!("{arch}: {error:#}")))
        .collect();
    let passed = outcomes
        .iter()
        .filter(|outcome| **outcome == Ok(true))
        .count();
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    println!(
        "{passed} of {} targets agree with ptxas and are read without complaint",
        passed + failures.len()
    );
    ensure!(show(&failures) == 0, "{} targets failed", failures.len());
    Ok(())
}

struct Target<'a> {
    arch: &'a str,
    sm: u32,
    folder: tempfile::TempDir,
}

impl Target<'_> {
    fn assemble(&self, source: &str, flags: &[&str]) -> Result<PathBuf> {
        let output = self.folder.path().join("written.cubin");
        let mut command = product::command()?;
        command
            .args([
                "asm",
                "--arch",
                self.arch,
                "--defsym",
                &format!("SM={}", self.sm),
            ])
            .args(flags);
        process::output(
            command
                .arg(product::root().join(source))
                .arg("-o")
                .arg(&output),
        )?;
        Ok(output)
    }

    fn compile(&self, source: &str, flags: &[&str]) -> Result<PathBuf> {
        let text = fs::read_to_string(product::root().join(source))?;
        let is_kept = |line: &&str| {
            let condition = line
                .rsplit_once("// ")
                .and_then(|(_, condition)| condition.split_once(' '));
            match condition.map(|(word, arch)| (word, nvidia::sm_number(arch))) {
                Some(("from", Ok(sm))) => self.sm >= sm,
                Some(("before", Ok(sm))) => self.sm < sm,
                _ => true,
            }
        };
        let text = text.lines().filter(is_kept).collect::<Vec<_>>().join("\n");
        let mut text = match self.sm {
            ..70 => kernels::for_kepler(&text),
            70..90 => text,
            90.. => text.replace(".target sm_70", ".target sm_90"),
        };
        if flags.contains(&"-m32") {
            text = text.replace(".address_size 64", ".address_size 32");
        }
        kernels::ptxas(
            &text,
            self.sm,
            &[&["-arch", self.arch], flags].concat(),
            "compiled.cubin",
        )
    }

    /// What a tool prints for `cubin`. It must have nothing to say on standard error.
    fn read(&self, tool: &str, flags: &[&str], cubin: &Path) -> Result<String> {
        let output = nvidia::command(tool, self.sm)?
            .args(flags)
            .arg(cubin)
            .output()?;
        ensure!(
            output.status.success() && output.stderr.is_empty(),
            "{tool} complains: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// One line for each launch attribute and each size of memory of each kernel.
    fn launch_facts(&self, cubin: &Path) -> Result<Vec<String>> {
        let sections = self.read("cuobjdump", &["-elf"], cubin)?;
        // Which instructions these list, and how many, is up to the code.
        let lists = ["EXIT_INSTR_OFFSETS", "S2RCTAID_INSTR_OFFSETS"];
        let mut facts = vec![format!("class {}", fs::read(cubin)?[4])];
        facts.extend(lists.map(|list| format!("{} times {list}", sections.matches(list).count())));
        let barriers = sections
            .lines()
            .filter_map(|line| line.strip_prefix("bar = ")?.split('\t').next());
        facts.extend(
            barriers
                .filter(|_| self.sm < 75)
                .map(|count| format!("{count} barriers")),
        );
        for section in sections.split("\n.nv.info.").skip(1) {
            let mut records = section
                .split("\n.")
                .next()
                .unwrap_or_default()
                .split("Attribute:\tEIATTR_");
            let kernel = records
                .next()
                .and_then(|head| head.lines().next())
                .unwrap_or_default();
            for record in records {
                let mut words: Vec<_> = record
                    .split("<0x")
                    .next()
                    .unwrap_or_default()
                    .split_whitespace()
                    .collect();
                if words[0] == "PARAM_CBANK" {
                    // Its first word is the index of a symbol.
                    words.remove(words.len() - 2);
                }
                facts.extend(
                    LAUNCH
                        .contains(&words[0])
                        .then(|| format!("{kernel}: {}", words.join(" "))),
                );
            }
        }
        for function in self
            .read("cuobjdump", &["-res-usage"], cubin)?
            .split("Function ")
            .skip(1)
        {
            let mut words = function.split_whitespace();
            let kernel = words.next().unwrap_or_default();
            // With dynamic shared memory in a file, ptxas reserves the driver's share in every kernel.
            let wanted = |word: &&str| {
                word.starts_with("CONSTANT[0]")
                    || word.starts_with("STACK")
                    || (kernel == "mixed:" && word.starts_with("SHARED"))
            };
            facts.extend(words.filter(wanted).map(|word| format!("{kernel} {word}")));
        }
        facts.sort();
        Ok(facts)
    }

    fn signatures(&self, bits: u32) -> Result<()> {
        let (symbol, machine) = (format!("--defsym=BITS={bits}"), format!("-m{bits}"));
        let written = self.assemble("tests/kernels/signatures.sass", &[&symbol])?;
        self.read("nvdisasm", &[], &written)?;
        let (expected, found) = (
            self.launch_facts(&self.compile("tests/kernels/signatures.ptx", &[&machine])?)?,
            self.launch_facts(&written)?,
        );
        let only = |these: &[String], those: &[String]| {
            these
                .iter()
                .filter(|fact| !those.contains(fact))
                .cloned()
                .collect::<Vec<_>>()
        };
        ensure!(
            expected.len() > 20 && expected == found,
            "only ptxas has {:?}, and only gpuasm {:?}",
            only(&expected, &found),
            only(&found, &expected)
        );
        Ok(())
    }

    fn examples(&self) -> Result<()> {
        let fitting = [
            ("kepler", self.sm < 50),
            ("maxwell", (50..70).contains(&self.sm)),
            ("saxpy", self.sm >= 70),
            ("reduction", self.sm >= 70),
            ("sgemm", self.sm >= 70),
            ("latency", self.sm >= 70),
            ("hmma", self.sm >= 80),
            ("hopper", self.arch == "sm_90a"),
        ];
        for (name, _) in fitting.into_iter().filter(|example| example.1) {
            let cubin = self.assemble(&format!("examples/nvidia/{name}.sass"), &[])?;
            let listing = self.read("cuobjdump", &["-sass"], &cubin).context(name)?;
            ensure!(
                listing.contains("EXIT")
                    && !listing.contains("INVALID")
                    && !listing.contains("???"),
                "{name} is not valid code"
            );
        }
        Ok(())
    }

    /// The code and the resources of the written and the compiled half, as the nvlink for `tools` joins them.
    fn linked(&self, tools: u32) -> Result<(String, String)> {
        let compiler = Target {
            sm: self.sm.min(tools),
            arch: self.arch,
            folder: tempfile::tempdir()?,
        };
        let inputs = [
            compiler.compile("tests/kernels/linked.ptx", &["-c"])?,
            self.assemble("tests/kernels/linked.sass", &["-c"])?,
        ];
        self.read("nvdisasm", &[], &inputs[1])?;
        let linked = self.folder.path().join("linked.cubin");
        process::output(
            nvidia::command("nvlink", tools)?
                .args(["-arch", self.arch])
                .args(inputs)
                .arg("-o")
                .arg(&linked),
        )?;
        Ok((
            self.read("nvdisasm", &["-c"], &linked)?,
            self.read("cuobjdump", &["-res-usage"], &linked)?,
        ))
    }

    fn link(&self) -> Result<()> {
        // The only pinned nvlink that knows Maxwell and Pascal is that for Kepler.
        let (code, usage) = self.linked(if self.sm < 70 { 35 } else { self.sm })?;
        let (load, call, hidden) = match self.sm {
            ..70 => ("MOV32I", "JCAL", 0),
            70.. => ("MOV", "CALL.ABS.NOINC", 2),
        };
        let reserved = if self.sm >= 90 { 1024 } else { 0 };
        let shared = [
            format!("STS [{:#x}]", reserved + 4),
            format!("{load} R6, {:#x}", reserved + 96),
        ];
        // The compiled table takes 12 bytes, and the written one is aligned to 8.
        for expected in [
            "LDC R4, c[0x3][0x8]",
            "LDC R5, c[0x3][0x10]",
            &format!("{call} `(compiled)"),
            "32@lo(compiled_counter)",
            &shared[0],
            &shared[1],
        ] {
            ensure!(
                code.contains(expected),
                "the linked code lacks `{expected}`"
            );
        }

        let of = |kernel| {
            usage
                .split(kernel)
                .nth(1)
                .and_then(|rest| rest.lines().nth(1))
                .unwrap_or_default()
        };
        ensure!(
            of("compiled_kernel:").contains(&format!("REG:{} ", 41 + hidden)),
            "the caller does not get the registers of its callee: {usage}"
        );
        // 64 bytes of its own and 24 of the callee's, rounded up for the dynamic part.
        let shared = 96 + reserved;
        ensure!(
            of("written_kernel:").contains(&format!("SHARED:{shared} ")),
            "the shared memory is not {shared} bytes: {usage}"
        );
        Ok(())
    }
}
