//! The instruction words of a cubin, each with its address.

use gpuasm_sass::Target;

use crate::file::whole_instructions;
use crate::layout::Layout;
use crate::{Cubin, Error};

type ByName<'n, T> = (&'n [u8], T);

fn addressed(target: Target, code: &[u8]) -> impl Iterator<Item = (u64, u128)> {
    let layout = Layout::of_code(target, code);
    let words = layout.words(code);
    let addresses = (0..).map(move |index| layout.address(index).into());
    addresses.zip(words)
}

/// The address and the word of each instruction in bare code, as [`Target::decode`] takes it.
pub fn raw_words(target: Target, code: &[u8]) -> Result<impl Iterator<Item = (u64, u128)>, Error> {
    Ok(addressed(
        target,
        whole_instructions(target, code, b"the code")?,
    ))
}

impl Cubin<'_> {
    /// The name and the [words](raw_words) of each function that `selectors` name; of all if there are none.
    pub fn words(
        &self,
        selectors: &[String],
    ) -> Result<Vec<ByName<'_, impl Iterator<Item = (u64, u128)>>>, Error> {
        let target = self.target()?;
        let functions = self.select(selectors)?.into_iter();
        functions
            .map(|parts| {
                Ok((
                    parts.name(&self.elf),
                    addressed(target, self.code(target, parts)?),
                ))
            })
            .collect()
    }
}
