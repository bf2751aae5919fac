//! Finds the kernels in the source that `dis` wrote, and makes a patch of those that have changed.

use std::iter::Peekable;

use gpuasm_syntax::{Cursor, unescape_name};

use super::Kernel;

/// Source, in the order of its text.
#[derive(Debug, Clone, Default)]
pub(super) struct Outline {
    pub parts: Vec<Part>,
    pub kernels: Vec<Kernel>,
    /// How many cubins or code objects have begun.
    modules: usize,
    is_amd: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Part {
    Text(String, Needed),
    /// The index of a kernel, and the number of its module.
    Kernel(usize, usize),
}

/// When a patch must have some text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Needed {
    Always,
    /// If this module has changed.
    With(usize),
    Never,
}

/// One of these follows the code of an AMD function. A hand-written one may have no `.size`.
const AFTER_AMD_CODE: &[&str] = &[
    ".size ",
    ".type ",
    ".section ",
    ".text\n",
    ".amd",
    ".bundle ",
];

fn name_in(arguments: &str) -> String {
    let name = Cursor::new(arguments.trim()).name().unwrap_or_default();
    String::from_utf8_lossy(&unescape_name(name)).into()
}

impl Outline {
    pub fn of(source: &str) -> Self {
        let (mut outline, mut arch, mut needed) = (Self::default(), "", Needed::Never);
        let mut lines = source.split_inclusive('\n').peekable();
        while let Some(line) = lines.next() {
            let (directive, arguments) = line.split_once([' ', '\n']).unwrap_or((line, ""));
            let starts_module = match directive {
                ".image" => arguments.starts_with("sass"),
                ".bundle" => true,
                ".target" | ".amdgcn_target" => needed == Needed::Never,
                _ => false,
            };
            if starts_module {
                outline.modules += 1;
                needed = Needed::With(outline.modules);
            }
            match directive {
                ".target" => arch = arguments.trim(),
                ".amdgcn_target" => {
                    outline.is_amd = true;
                    let id = arguments.trim().trim_matches('"');
                    arch = id.find("gfx").map_or(id, |start| &id[start..]);
                }
                ".kernel" | ".function" => {
                    outline.kernel(name_in(arguments), arch, line, &mut lines, &[]);
                    continue;
                }
                ".type" if arguments.ends_with("@function\n") => {
                    outline.kernel(name_in(arguments), arch, line, &mut lines, AFTER_AMD_CODE);
                    continue;
                }
                ".elf" if !outline.is_amd => {
                    let rest = lines.clone().take_while(|line| *line != ".end_image\n");
                    let count = rest.count();
                    outline.text(line, Needed::Never);
                    lines
                        .by_ref()
                        .take(count)
                        .for_each(|line| outline.text(line, Needed::Never));
                    continue;
                }
                _ => {}
            }
            outline.text(
                line,
                if directive == ".fatbin" {
                    Needed::Always
                } else {
                    needed
                },
            );
            if directive == ".end_image" {
                needed = Needed::Never;
            }
        }
        outline
    }

    fn text(&mut self, line: &str, needed: Needed) {
        match self.parts.last_mut() {
            Some(Part::Text(text, same)) if *same == needed => text.push_str(line),
            _ => self.parts.push(Part::Text(line.into(), needed)),
        }
    }

    /// Reads a function from its `first` line through `.end`, or up to one of `followers`.
    fn kernel<'s>(
        &mut self,
        name: String,
        arch: &str,
        first: &str,
        rest: &mut Peekable<impl Iterator<Item = &'s str>>,
        followers: &[&str],
    ) {
        let (mut lines, mut gaps, mut gap) = (Vec::new(), Vec::new(), first.to_owned());
        let mut last = "";
        let is_own = |line: &&str| !followers.iter().any(|next| line.starts_with(next));
        while let Some(line) = rest.next_if(is_own) {
            match line.strip_prefix("  ") {
                _ if line == ".end\n" => {
                    last = line;
                    break;
                }
                Some(code) if !code.starts_with('.') || code.starts_with(".inst ") => {
                    lines.push(code.trim_end().to_owned());
                    gaps.push(std::mem::take(&mut gap));
                }
                _ => gap += line,
            }
        }
        // In a function with no instructions, the first will come after all its declarations.
        let (gap, tail) = if lines.is_empty() {
            (gap, String::new())
        } else {
            (String::new(), gap)
        };
        gaps.push(gap);
        self.parts
            .push(Part::Kernel(self.kernels.len(), self.modules));
        self.kernels.push(Kernel {
            name,
            arch: arch.into(),
            lines,
            gaps,
            tail: tail + last,
            is_changed: false,
        });
    }

    /// The source for [`patch`](crate::patch), if anything has changed. What is left out leaves its
    /// line ends, so that each line keeps its number.
    pub fn patch(&self) -> Option<String> {
        let modules = Vec::from_iter(self.parts.iter().filter_map(|part| match *part {
            Part::Kernel(index, module) if self.kernels[index].is_changed => Some(module),
            _ => None,
        }));
        let (mut source, mut skipped) = (String::new(), 0);
        let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
        for part in &self.parts {
            let is_needed = match *part {
                Part::Text(_, Needed::Always) => true,
                Part::Text(_, Needed::Never) => false,
                Part::Text(_, Needed::With(module)) => modules.binary_search(&module).is_ok(),
                Part::Kernel(index, module) => {
                    modules.binary_search(&module).is_ok()
                        && (self.is_amd || self.kernels[index].is_changed)
                }
            };
            if is_needed {
                source.extend(std::iter::repeat_n('\n', std::mem::take(&mut skipped)));
            }
            match part {
                Part::Text(text, _) if is_needed => source += text,
                Part::Kernel(index, _) if is_needed => self.kernels[*index].write(&mut source),
                Part::Text(text, _) => skipped += line_ends(text),
                Part::Kernel(index, _) => skipped += self.kernels[*index].line_count(),
            }
        }
        (!modules.is_empty()).then_some(source)
    }
}
