//! Choosing images in a fatbin or host file, and going over them in parallel in little memory.

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Arch, Container, Entry, Image, Kind, Variant};
use rayon::prelude::*;

use crate::info::distinct_targets;
use crate::{Error, Input, Result, Selection};

/// How many bytes of images each thread has in hand before their results are passed on.
const BATCH_BYTES: u64 = 4 << 20;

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
            if unreleased > BATCH_BYTES {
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
        let work_on_entry = |items: &&[Chosen<'l>]| -> Result<Vec<T>> {
            let unpacked = items[0]
                .entry
                .unpack()
                .map_err(|cause| self.input.error(cause))?;
            let content = |item: &Chosen| {
                unpacked
                    .content(item.image)
                    .map_err(|cause| self.input.error(cause))
            };
            items
                .iter()
                .map(|item| work(item, content(item)?))
                .collect()
        };
        // The size that a damaged header claims is refused when the entry is unpacked.
        let size = |items: &&[Chosen]| items[0].entry.unpacked_size().min(u32::MAX.into());
        let entries: Vec<_> = chosen
            .chunk_by(|a, b| std::ptr::eq(a.entry, b.entry))
            .collect();
        let total = entries.iter().map(size).sum();
        let budget = BATCH_BYTES * rayon::current_num_threads() as u64;

        let mut done = 0;
        let mut rest = &entries[..];
        let mut run = || {
            while !rest.is_empty() {
                let (mut count, goal) = (0, done + budget);
                while count < rest.len() && done < goal {
                    done += size(&rest[count]);
                    count += 1;
                }
                let (batch, later) = rest.split_at(count);
                rest = later;
                let results: Vec<_> = batch
                    .par_iter()
                    .with_max_len(1)
                    .map(work_on_entry)
                    .collect();
                self.input.release_pages();
                for (items, results) in batch.iter().zip(results) {
                    items
                        .iter()
                        .zip(results?)
                        .try_for_each(|(item, result)| take(item, result))?;
                }
                self.input.report_progress(done, total);
            }
            Ok(())
        };
        run().inspect_err(|_| self.input.report_progress(total, total))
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
