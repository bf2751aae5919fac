//! Choosing images in a fatbin or host file, and going over them in parallel in little memory.

use std::io::Write;
use std::ops::Range;

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Arch, Container, Entry, Image, Kind, Variant};

use crate::info::distinct_targets;
use crate::{Error, Input, Result, Selection};

/// A thread takes images until it has so many bytes of them.
const BATCH_BYTES: u64 = 1 << 20;
/// The pages of the file are given back each time so much of it has been read.
const RELEASE_BYTES: u64 = 4 << 20;

/// A fatbin, or a host file with fatbins in it.
pub(super) struct Library<'i> {
    pub input: &'i Input<'i>,
    pub container: Container<'i>,
}

/// An image that is to be worked on.
#[derive(Clone)]
pub(super) struct Chosen<'l> {
    /// The index of its fatbin.
    pub fatbin: usize,
    pub entry: &'l Entry<'l>,
    pub image: &'l Image,
    /// Those of the kernels asked for that it holds. None means the whole image.
    pub kernels: Vec<String>,
}

impl Chosen<'_> {
    pub fn arch(&self) -> Arch {
        self.image.attributes.arch
    }

    fn shares_entry(&self, other: &Self) -> bool {
        std::ptr::eq(self.entry, other.entry)
    }

    pub fn is_cubin(&self) -> bool {
        self.image.attributes.kind == Kind::Cubin
    }

    pub fn is_ptx(&self) -> bool {
        self.image.attributes.kind == Kind::Ptx
    }

    /// Whether it is of a kind whose storage is understood.
    pub fn is_readable(&self) -> bool {
        !matches!(self.image.attributes.kind, Kind::Other(_))
    }
}

impl<'i> Library<'i> {
    pub fn open(input: &'i Input<'i>) -> Result<Self> {
        let mut unreleased = 0;
        let container = Container::parse_with(input.bytes(), |entry| {
            unreleased += entry.len() as u64;
            if unreleased > RELEASE_BYTES {
                unreleased = 0;
                input.release_pages();
            }
        });
        let container = container.map_err(|cause| input.error(cause))?;
        Ok(Self { input, container })
    }

    /// Every image, in the order of the file.
    pub fn all(&self) -> Vec<Chosen<'_>> {
        let mut all = Vec::new();
        for (index, fatbin) in self.container.fatbins.iter().enumerate() {
            for entry in &fatbin.entries {
                all.extend(entry.images.iter().map(|image| Chosen {
                    fatbin: index,
                    entry,
                    image,
                    kernels: Vec::new(),
                }));
            }
        }
        all
    }

    /// The images that `selection` asks for. It is an error if it names what the file lacks.
    pub fn select(&self, selection: &Selection) -> Result<Vec<Chosen<'_>>> {
        let mut chosen = self.all();
        if let Some(name) = &selection.arch {
            let present: Vec<_> = chosen.iter().map(Chosen::arch).collect();
            let archs = matching_archs(self.input, name, &present)?;
            chosen.retain(|item| archs.contains(&item.arch()));
        }
        if selection.kernels.is_empty() {
            return Ok(chosen);
        }
        let holders = self.holders(&chosen, &selection.kernels)?;
        let is_held = |name: &&String| holders.iter().any(|item| item.kernels.contains(name));
        match selection.kernels.iter().find(|name| !is_held(name)) {
            Some(missing) => Err(self.explain_missing(missing, &chosen)?),
            None => Ok(holders),
        }
    }

    /// The cubins among `candidates` that hold any of `kernels`.
    pub fn holders<'l>(
        &self,
        candidates: &[Chosen<'l>],
        kernels: &[String],
    ) -> Result<Vec<Chosen<'l>>> {
        let mut holders = Vec::new();
        let held = |item: &Chosen, content: &[u8]| {
            let cubin = self.cubin(item, content)?;
            Ok(kernels
                .iter()
                .filter(|name| cubin.has_kernel(name))
                .cloned()
                .collect())
        };
        self.visit(&cubins_of(candidates), held, |item, kernels: Vec<_>| {
            if !kernels.is_empty() {
                holders.push(Chosen { kernels, ..*item });
            }
            Ok(())
        })?;
        Ok(holders)
    }

    fn explain_missing(&self, kernel: &str, searched: &[Chosen]) -> Result<Error> {
        let elsewhere = self.holders(&self.all(), &[kernel.to_owned()])?;
        if !elsewhere.is_empty() {
            let targets = distinct_targets(elsewhere.iter().map(Chosen::arch)).join(", ");
            return Ok(self.input.error(format_args!(
                "kernel `{kernel}` is there only for {targets}"
            )));
        }
        let mut names = Vec::new();
        let list = |item: &Chosen, content: &[u8]| {
            Ok(self
                .cubin(item, content)?
                .function_names()
                .map(<[u8]>::to_vec)
                .collect())
        };
        self.visit(&cubins_of(searched), list, |_, more: Vec<_>| {
            names.extend(more);
            Ok(())
        })?;
        Ok(self
            .input
            .no_such_kernel(kernel, names.iter().map(Vec::as_slice)))
    }

    /// Does `work` on the content of each image in parallel, and hands the results on in order.
    pub fn visit<'l, T: Send>(
        &self,
        chosen: &[Chosen<'l>],
        work: impl Fn(&Chosen<'l>, &[u8]) -> Result<T> + Sync,
        mut take: impl FnMut(&Chosen<'l>, T) -> Result<()>,
    ) -> Result<()> {
        let work_on = |batch| {
            let mut results = Vec::new();
            self.unpack(chosen, batch, |index, content| {
                work(&chosen[index], content).map(|result| results.push((index, result)))
            })?;
            Ok(results)
        };
        let take = |results: Vec<(usize, T)>| {
            (results.into_iter()).try_for_each(|(index, result)| take(&chosen[index], result))
        };
        self.in_batches(chosen, |batches, are_several| {
            gpuasm_ordered::run(batches, are_several, work_on, take)
        })
    }

    /// Has `write` write about each image in parallel, given its index and its content, and passes
    /// that on in order.
    pub fn write_each(
        &self,
        chosen: &[Chosen],
        out: &mut dyn Write,
        write: impl Fn(usize, &[u8], &mut dyn Write) -> Result<()> + Sync,
    ) -> Result<()> {
        let write = |batch, out: &mut dyn Write| {
            self.unpack(chosen, batch, |index, content| write(index, content, out))
        };
        self.in_batches(chosen, |batches, are_several| {
            gpuasm_ordered::write(batches, are_several, out, write)
        })
    }

    /// Gives `run` the indexes of `chosen` in batches of whole entries, and says whether there are
    /// several. As batches are taken, progress is reported and pages are given back.
    fn in_batches(
        &self,
        chosen: &[Chosen],
        run: impl FnOnce(&mut (dyn Iterator<Item = Range<usize>> + Send), bool) -> Result<()>,
    ) -> Result<()> {
        let (mut batches, mut total) = (Vec::<(Range<usize>, u64)>::new(), 0);
        for items in chosen.chunk_by(Chosen::shares_entry) {
            match batches.last_mut() {
                Some((batch, before)) if total - *before < BATCH_BYTES => batch.end += items.len(),
                last => {
                    let start = last.map_or(0, |(batch, _)| batch.end);
                    batches.push((start..start + items.len(), total));
                }
            }
            // The size that a damaged header claims is refused when the entry is unpacked.
            total += items[0].entry.unpacked_size().min(u32::MAX.into());
        }
        let are_several = batches.len() > 1;
        let mut released = 0;
        let mut batches = batches.into_iter().map(|(batch, done)| {
            if done - released > RELEASE_BYTES {
                released = done;
                self.input.release_pages();
                self.input.report_progress(done, total);
            }
            batch
        });
        let outcome = run(&mut batches, are_several);
        self.input.report_progress(total, total);
        outcome
    }

    /// Gives `work` the index and the content of each image of a batch.
    fn unpack(
        &self,
        chosen: &[Chosen],
        batch: Range<usize>,
        mut work: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (failed, mut indexes) = (|cause| self.input.error(cause), batch.clone());
        for items in chosen[batch].chunk_by(Chosen::shares_entry) {
            let unpacked = items[0].entry.unpack().map_err(failed)?;
            for (item, index) in items.iter().zip(&mut indexes) {
                work(index, unpacked.content(item.image).map_err(failed)?)?;
            }
        }
        Ok(())
    }

    /// Reads the content of a chosen image as a cubin.
    pub fn cubin<'c>(&self, item: &Chosen, content: &'c [u8]) -> Result<Cubin<'c>> {
        Cubin::parse(content).map_err(|cause| self.error_in(item.image, cause))
    }

    pub fn error_in(&self, image: &Image, cause: gpuasm_cubin::Error) -> Error {
        let place = format!("cubin {} for {}: ", image.number, image.attributes.arch);
        super::cubin_error(self.input, &place, cause)
    }

    /// The name that cuobjdump extracts an image under, where the fatbin names no source file.
    pub fn file_name(&self, item: &Chosen) -> String {
        let ending = kind_name(item.image.attributes.kind);
        let arch = item.arch().without_family();
        format!(
            "{}.{}.{arch}.{ending}",
            self.input.stem(),
            item.image.number
        )
    }
}

pub(super) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Cubin => "cubin",
        Kind::Ptx => "ptx",
        Kind::Other(8) => "ltoir",
        Kind::Other(_) => "unknown",
    }
}

pub(super) fn cubins_of<'l>(chosen: &[Chosen<'l>]) -> Vec<Chosen<'l>> {
    chosen
        .iter()
        .filter(|item| item.is_cubin())
        .cloned()
        .collect()
}

/// Those of the `present` targets that `--arch name` means.
///
/// A cubin for `sm_100f` calls itself `sm_100`, so those two stand for each other. `sm_90` means
/// `sm_90a` only in a file that has no `sm_90`.
pub(super) fn matching_archs(input: &Input, name: &str, present: &[Arch]) -> Result<Vec<Arch>> {
    crate::vendor::of_target(name)?;
    let tests: [fn(Arch, Arch) -> bool; 2] = [
        |wanted, arch| wanted == arch || wanted == arch.without_family(),
        |wanted, arch| {
            wanted.without_family() == arch
                || wanted.variant == Variant::Plain && wanted.sm == arch.sm
        },
    ];
    if let Ok(wanted) = name.parse() {
        for test in tests {
            let mut found: Vec<_> = present
                .iter()
                .copied()
                .filter(|&arch| test(wanted, arch))
                .collect();
            found.sort_unstable();
            found.dedup();
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    Err(input.no_code_for(name, present))
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use crate::{AssembleOptions, CheckOptions, Compression, DisassembleOptions, Format, Input};

    /// Cubins that are each a batch, with two kernels that run off their end.
    fn fatbin() -> Vec<u8> {
        let source = |number| {
            let kernels = ["a", "b"].map(|name| format!(".kernel {name}{number}\nNOP\n.end\n"));
            let (kernels, size) = (kernels.concat(), super::BATCH_BYTES);
            format!(".target sm_90\n{kernels}.variable v, global\n.zero {size}\n.end")
        };
        let sources = Vec::from_iter((0..4).map(source));
        let inputs = Vec::from_iter(sources.iter().map(|text| Input::new("k.sass", text)));
        let options = AssembleOptions {
            format: Format::Fatbin,
            compression: Compression::None,
            ..AssembleOptions::default()
        };
        crate::assemble(&inputs, &options).unwrap().bytes
    }

    #[test]
    fn threads_keep_the_order_and_a_busy_pool_can_call() {
        let bytes = fatbin();
        let input = Input::new("all", &bytes);
        let names = || (0..4).flat_map(|number| [format!("a{number}"), format!("b{number}")]);
        let run = || {
            let options = DisassembleOptions {
                listing: true,
                ..DisassembleOptions::default()
            };
            let mut text = Vec::new();
            crate::disassemble(&input, &options, &mut text).unwrap();
            let text = String::from_utf8(text).unwrap();
            let listed = text
                .lines()
                .filter_map(|line| line.split("Function : ").nth(1));
            assert!(listed.eq(names()), "{text}");
            let findings = crate::check(&input, &CheckOptions::default())
                .unwrap()
                .findings;
            assert!(
                findings
                    .into_iter()
                    .filter_map(|finding| finding.kernel)
                    .eq(names())
            );
        };
        run();
        (0..2 * rayon::current_num_threads())
            .into_par_iter()
            .with_max_len(1)
            .for_each(|_| run());
    }
}
