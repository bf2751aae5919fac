//! Kernels, ready to be drawn.

use gpuasm_sass::File;

use super::Binary;
use super::check::{each_kernel, inspect, statement};
use super::library::cubins_of;
use crate::check::printable;
use crate::draw::{Note, Picture, Row, require_few};
use crate::{CheckOptions, Input, Result};

pub(super) fn pictures(input: &Input, options: &CheckOptions) -> Result<Vec<Picture>> {
    if let (true, Binary::Library(library)) = (
        options.selection.kernels.is_empty(),
        Binary::open(input, &options.selection)?,
    ) {
        let count = cubins_of(&library.select(&options.selection)?).len();
        require_few(input, count, "cubins")?;
    }
    let (pictures, _) = each_kernel(input, &options.selection, |file, name, kernel| {
        let live = &kernel.pressure()[File::General as usize];
        let row = |at: usize| Row {
            offset: kernel.address(at) as usize,
            text: statement(kernel, at),
            stall: kernel.stall(at).into(),
            live: live[at],
            notes: Vec::new(),
        };
        let mut rows: Vec<_> = (0..kernel.code.len()).map(row).collect();
        for finding in inspect(kernel, options).into_iter().flatten() {
            rows[finding.at].notes.push(Note {
                message: finding.message,
                help: finding.help,
                cause: finding.cause.map(|cause| cause.0),
            });
        }
        Ok(Picture {
            name: printable(name),
            place: format!("{}, {}", printable(file.as_bytes()), kernel.target),
            graph: kernel.graph(),
            rows,
        })
    })?;
    Ok(pictures)
}
