//! Writing fatbins.

use object::LittleEndian as LE;

use crate::compression::{COMPRESSION_FLAGS, Effort};
use crate::container::{HEADER_SIZE, MAGIC, VERSION};
use crate::header::RawHeader;
use crate::{ALIGNMENT, Attributes, Compression, Entry, Error, Kind, Result, pad};

/// A fatbin under construction.
#[derive(Debug, Clone, Default)]
pub struct FatbinWriter {
    entries: Vec<u8>,
}

impl FatbinWriter {
    /// Appends an entry that holds one image.
    pub fn add(
        &mut self,
        attributes: &Attributes,
        content: &[u8],
        compression: Compression,
    ) -> Result<()> {
        let mut payload = content.to_vec();
        if attributes.kind == Kind::Ptx {
            payload.push(0);
        }
        let entry = pack(attributes.to_header(), &payload, compression, Effort::Usual)?;
        self.entries.extend(entry);
        Ok(())
    }

    /// Appends an entry as it stands in another fatbin.
    pub fn copy(&mut self, entry: &Entry) {
        self.entries.extend_from_slice(entry.bytes());
    }

    /// The entries added so far.
    pub fn entries(&self) -> &[u8] {
        &self.entries
    }

    /// The fatbin.
    pub fn finish(self) -> Vec<u8> {
        with_header(&self.entries)
    }
}

pub(crate) fn with_header(entries: &[u8]) -> Vec<u8> {
    [
        &MAGIC[..],
        &VERSION.to_le_bytes(),
        &(HEADER_SIZE as u16).to_le_bytes(),
        &(entries.len() as u64).to_le_bytes(),
        entries,
    ]
    .concat()
}

/// An entry: `header`, made to describe `payload`, and then that.
pub(crate) fn pack(
    mut header: Vec<u8>,
    payload: &[u8],
    compression: Compression,
    effort: Effort,
) -> Result<Vec<u8>> {
    let stored = compression.compress(payload, effort)?;
    let (compressed_size, unpacked_size) = match compression {
        Compression::None => (0, 0),
        _ => (narrow(stored.len())?, payload.len() as u64),
    };
    RawHeader::edit(&mut header, |raw| {
        raw.flags.set(
            LE,
            raw.flags.get(LE) & !COMPRESSION_FLAGS | compression.flag(),
        );
        raw.payload_size
            .set(LE, stored.len().next_multiple_of(ALIGNMENT) as u64);
        raw.compressed_size.set(LE, compressed_size);
        raw.unpacked_size.set(LE, unpacked_size);
    });
    let mut padded = stored.into_owned();
    pad(&mut padded);
    header.extend(padded);
    Ok(header)
}

pub(crate) fn narrow(size: usize) -> Result<u32> {
    u32::try_from(size).map_err(|_| Error::Refused("a fatbin's entry must be under 4 GiB".into()))
}
