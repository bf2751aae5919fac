//! Choosing code objects in a bundle or a host file, and going over them in little memory.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use gpuasm_hsaco::bundle::{self, Bundle, Unpacked};
use gpuasm_hsaco::{self as hsaco, CodeObject, Target};
use gpuasm_syntax::demangle::selects;
use gpuasm_syntax::nearest;

use super::{failure, target_named};

use crate::{Input, Result, Selection};

/// How many bytes of code objects are read before their pages are given back.
const BATCH_BYTES: usize = 4 << 20;

/// Where a code object is: its bundle, and its place among the code objects of that.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Home {
    pub bundle: usize,
    pub place: usize,
}

/// A code object that was asked for.
pub(super) struct Found<'f> {
    /// The name that it is extracted under.
    pub name: String,
    pub home: Home,
    pub bytes: &'f [u8],
    pub object: &'f CodeObject<'f>,
    pub compression: Option<&'static str>,
    /// Its functions that were asked for, or none if all are.
    pub functions: Vec<&'f [u8]>,
}

impl Found<'_> {
    pub fn is_chosen(&self, function: &[u8]) -> bool {
        self.functions.is_empty() || self.functions.contains(&function)
    }
}

/// The same before it is opened, which another thread may do.
#[derive(Default)]
struct Chosen<'i> {
    home: Home,
    /// The contents of its bundle, unless it is the whole file.
    unpacked: Option<Arc<Unpacked<'i>>>,
    compression: Option<&'static str>,
    /// Whether its bundle has an earlier one for the same target.
    is_repeat: bool,
    functions: Vec<Vec<u8>>,
}

impl Chosen<'_> {
    fn bytes<'c>(&'c self, input: &'c Input) -> &'c [u8] {
        match &self.unpacked {
            Some(unpacked) => unpacked.code_object(self.home.place).unwrap_or_default(),
            None => input.bytes(),
        }
    }

    fn open<T>(&self, input: &Input, each: impl FnOnce(Found) -> Result<T>) -> Result<T> {
        let bytes = self.bytes(input);
        let object = &CodeObject::parse(bytes).map_err(|cause| failure(input, cause))?;
        let mut target = object.target().id().replace(':', ".");
        if self.is_repeat {
            target += &format!(".{}", self.home.place + 1);
        }
        each(Found {
            name: format!("{}.{}.{target}.co", input.stem(), self.home.bundle + 1),
            home: self.home,
            bytes,
            object,
            compression: self.compression,
            functions: self.functions.iter().map(Vec::as_slice).collect(),
        })
    }
}

/// Yields the selected code objects in the order of the file.
struct Selector<'i> {
    input: &'i Input<'i>,
    kernels: &'i [String],
    wanted: Option<Target>,
    /// None for a file that is one code object.
    bundles: Vec<Bundle<'i>>,
    next: Home,
    unpacked: Option<Arc<Unpacked<'i>>>,
    unreleased: usize,
    bundle_targets: HashSet<Target>,
    /// What has been seen and not seen, to say why nothing was found.
    targets: Vec<Target>,
    missing: Vec<&'i String>,
    near_names: Vec<String>,
    count: usize,
}

impl<'i> Selector<'i> {
    fn new(input: &'i Input<'i>, selection: &'i Selection) -> Result<Self> {
        let bundles = match hsaco::is_code_object(input.bytes()) {
            true => Vec::new(),
            false => bundle::find(input.bytes()).map_err(|cause| failure(input, cause))?,
        };
        input.release_pages();
        Ok(Self {
            input,
            kernels: &selection.kernels,
            wanted: selection.arch.as_deref().map(target_named).transpose()?,
            bundles,
            next: Home::default(),
            unpacked: None,
            unreleased: 0,
            bundle_targets: HashSet::new(),
            targets: Vec::new(),
            missing: selection.kernels.iter().collect(),
            near_names: Vec::new(),
            count: 0,
        })
    }

    fn next_of_any(&mut self) -> Result<Option<Chosen<'i>>> {
        if self.bundles.is_empty() {
            return Ok(
                (self.targets.is_empty() && hsaco::is_code_object(self.input.bytes()))
                    .then(Chosen::default),
            );
        }
        while let Some(bundle) = self.bundles.get(self.next.bundle) {
            let unpacked = match self.unpacked.take() {
                Some(unpacked) => unpacked,
                None => Arc::new(
                    bundle
                        .unpack()
                        .map_err(|cause| failure(self.input, cause))?,
                ),
            };
            if let Some(bytes) = unpacked.code_object(self.next.place) {
                if self.unreleased > BATCH_BYTES {
                    self.unreleased = 0;
                    self.input.release_pages();
                }
                let home = self.next;
                (self.next.place, self.unreleased) =
                    (home.place + 1, self.unreleased + bytes.len());
                self.unpacked = Some(unpacked.clone());
                return Ok(Some(Chosen {
                    home,
                    unpacked: Some(unpacked),
                    compression: bundle.compression,
                    ..Chosen::default()
                }));
            }
            self.next = Home {
                bundle: self.next.bundle + 1,
                place: 0,
            };
            self.input
                .report_progress(self.next.bundle as u64, self.bundles.len() as u64);
        }
        Ok(None)
    }

    fn next(&mut self) -> Result<Option<Chosen<'i>>> {
        let input = self.input;
        while let Some(chosen) = self.next_of_any()? {
            let object =
                CodeObject::parse(chosen.bytes(input)).map_err(|cause| failure(input, cause))?;
            if chosen.home.place == 0 {
                self.bundle_targets.clear();
            }
            let is_repeat = !self.bundle_targets.insert(object.target());
            self.targets.push(object.target());
            if self
                .wanted
                .is_some_and(|wanted| !object.target().serves(wanted))
            {
                continue;
            }
            let mut functions = Vec::new();
            if !self.kernels.is_empty() {
                functions = self.select(
                    &object
                        .function_names()
                        .map_err(|cause| failure(input, cause))?,
                );
                if functions.is_empty() {
                    continue;
                }
            }
            self.count += 1;
            return Ok(Some(Chosen {
                is_repeat,
                functions,
                ..chosen
            }));
        }
        Ok(None)
    }

    /// Those of the `names` in one code object that were asked for.
    fn select(&mut self, names: &[&[u8]]) -> Vec<Vec<u8>> {
        let is_wanted = |name: &&&[u8]| self.kernels.iter().any(|kernel| selects(kernel, name));
        let selected: Vec<_> = names
            .iter()
            .filter(is_wanted)
            .map(|name| name.to_vec())
            .collect();
        self.missing
            .retain(|kernel| !selected.iter().any(|name| selects(kernel, name)));
        let texts = names.iter().map(|name| String::from_utf8_lossy(name));
        self.near_names.extend(
            self.missing
                .first()
                .and_then(|kernel| Some(nearest(kernel, texts)?.into_owned())),
        );
        selected
    }

    /// The number of code objects, once all are seen, unless the selection names what the file lacks.
    fn finish(self) -> Result<usize> {
        let is_absent = |wanted: &Target| !self.targets.iter().any(|target| target.serves(*wanted));
        let input = self.input;
        match (self.wanted.filter(is_absent), self.missing.first()) {
            _ if self.targets.is_empty() => {
                Err(input.error("its offload bundles hold no code objects"))
            }
            (Some(wanted), _) => {
                Err(input.no_code_for(wanted, self.targets.iter().map(|target| target.id())))
            }
            (_, Some(kernel)) => {
                Err(input.no_such_kernel(kernel, self.near_names.iter().map(String::as_bytes)))
            }
            _ => Ok(self.count),
        }
    }
}

/// Calls `each` on the selected code objects, one after another. Returns their number.
pub(super) fn visit(
    input: &Input,
    selection: &Selection,
    mut each: impl FnMut(Found) -> Result<()>,
) -> Result<usize> {
    let mut selector = Selector::new(input, selection)?;
    while let Some(chosen) = selector.next()? {
        chosen.open(input, &mut each)?;
    }
    selector.finish()
}

/// What `work` makes of each selected code object, in parallel.
pub(super) fn map<T: Send>(
    input: &Input,
    selection: &Selection,
    work: impl Fn(Found) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    let keep = |result| {
        results.push(result);
        Ok(())
    };
    let mut selector = Selector::new(input, selection)?;
    let jobs = std::iter::from_fn(|| selector.next().transpose());
    let is_library = !hsaco::is_code_object(input.bytes());
    gpuasm_ordered::run(jobs, is_library, |chosen| chosen?.open(input, &work), keep)?;
    selector.finish()?;
    Ok(results)
}

/// Has `write` write about the selected code objects in parallel, and passes that on in their
/// order. Returns their number.
pub(super) fn write_each(
    input: &Input,
    selection: &Selection,
    out: &mut dyn Write,
    write: impl Fn(Found, &mut dyn Write) -> Result<()> + Sync,
) -> Result<usize> {
    let mut selector = Selector::new(input, selection)?;
    let jobs = std::iter::from_fn(|| selector.next().transpose());
    let is_library = !hsaco::is_code_object(input.bytes());
    gpuasm_ordered::write(jobs, is_library, out, |chosen, out| {
        chosen?.open(input, |found| write(found, out))
    })?;
    selector.finish()
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use crate::{AssembleOptions, CheckOptions, Input, Selection};

    const SCALE: &str = include_str!("../../../../examples/amd/scale.s");

    /// A plain bundle whose entries start `step` bytes after each other.
    fn bundle(objects: &[Vec<u8>], step: usize) -> Vec<u8> {
        let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
        bytes.extend((objects.len() as u64).to_le_bytes());
        for (index, object) in objects.iter().enumerate() {
            for field in [4096 + index * step, object.len(), 3] {
                bytes.extend((field as u64).to_le_bytes());
            }
            bytes.extend(b"hip");
        }
        for (index, object) in objects.iter().enumerate() {
            bytes.resize(4096 + index * step, 0);
            bytes.extend(object);
        }
        bytes
    }

    /// Code objects for one target, each with a kernel of its own that lacks a wait.
    fn objects() -> Vec<Vec<u8>> {
        let object = |number| {
            let text = SCALE.replace("scale", &format!("scale{number}"));
            let text = text.replace("s_waitcnt vmcnt(0)", "");
            let output = crate::assemble(&[Input::new("k.s", &text)], &AssembleOptions::default());
            output.unwrap().bytes
        };
        (0..20).map(object).collect()
    }

    #[test]
    fn threads_keep_the_order_and_each_object_its_own_name() {
        let bytes = bundle(&objects(), 1 << 14);
        let (input, all) = (Input::new("all", &bytes), Selection::default());

        let findings = crate::check(&input, &CheckOptions::default())
            .unwrap()
            .findings;
        let kernels = findings.into_iter().filter_map(|finding| finding.kernel);
        assert!(kernels.eq((0..20).map(|number| format!("scale{number}"))));
        let names = Mutex::new(std::collections::BTreeSet::new());
        crate::extract(&input, &all, &|name, _| {
            names.lock().unwrap().insert(name.to_owned());
            Ok(())
        })
        .unwrap();
        assert_eq!(names.into_inner().unwrap().len(), 20);
    }

    #[test]
    fn entries_that_share_their_bytes_are_refused() {
        let bytes = bundle(&vec![objects().remove(0); 20], 0);
        let error = crate::info(&Input::new("all", &bytes), &Selection::default()).err();
        assert!(error.unwrap().to_string().contains("damaged"));
    }
}
