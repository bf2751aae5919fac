//! Writing one fatbin anew, in the room that it had if that can be done.

use std::borrow::Cow;
use std::collections::BTreeMap;

use object::LittleEndian as LE;

use crate::compression::Effort;
use crate::container::HEADER_SIZE;
use crate::header::RawHeader;
use crate::write::{narrow, pack, with_header};
use crate::{Compression, Entry, Fatbin, Image, Kind, Result, pad};

pub(super) struct Repacker<'r> {
    pub cubins: &'r BTreeMap<usize, Vec<u8>>,
    /// The compression to turn to when room is short.
    pub strongest: Compression,
}

impl Repacker<'_> {
    fn replacement(&self, image: &Image) -> Option<&[u8]> {
        let cubin = self.cubins.get(&image.number)?;
        (image.attributes.kind == Kind::Cubin).then_some(cubin)
    }

    fn changes_entry(&self, entry: &Entry) -> bool {
        entry
            .images
            .iter()
            .any(|image| self.replacement(image).is_some())
    }

    pub fn changes(&self, fatbin: &Fatbin) -> bool {
        fatbin.entries.iter().any(|entry| self.changes_entry(entry))
    }

    /// The fatbin with its cubins replaced: exactly `room` bytes long, if it can be made to fit.
    pub fn repack(&self, fatbin: &Fatbin, room: Option<usize>) -> Result<Vec<u8>> {
        let (changed, others): (Vec<usize>, Vec<usize>) = (0..fatbin.entries.len())
            .partition(|&index| self.changes_entry(&fatbin.entries[index]));
        let mut entries: Vec<Cow<[u8]>> = fatbin.entries.iter().map(|e| e.bytes().into()).collect();
        for &index in &changed {
            let entry = &fatbin.entries[index];
            let compression = entry.compression().unwrap_or_default();
            entries[index] = self.repack_entry(entry, compression, Effort::Usual)?.into();
        }
        let loose = with_header(&entries.concat());
        let Some(room) = room else { return Ok(loose) };

        // Squeeze the changed entries first, and then only as many of the others as it takes.
        let is_readable = |&&index: &&usize| {
            let entry = &fatbin.entries[index];
            let is_known = |image: &Image| !matches!(image.attributes.kind, Kind::Other(_));
            entry.compression().is_some() && entry.images.iter().all(is_known)
        };
        let mut to_squeeze = changed.iter().chain(others.iter().filter(is_readable));
        let mut size = loose.len();
        while size > room {
            let Some(&index) = to_squeeze.next() else {
                return Ok(loose);
            };
            let tight =
                self.repack_entry(&fatbin.entries[index], self.strongest, Effort::Utmost)?;
            if tight.len() < entries[index].len() {
                size -= entries[index].len() - tight.len();
                entries[index] = tight.into();
            }
        }
        if let Some(&index) = changed.first() {
            lengthen(entries[index].to_mut(), room - size);
        }
        debug_assert_eq!(entries.concat().len() + HEADER_SIZE, room);
        Ok(with_header(&entries.concat()))
    }

    fn repack_entry(
        &self,
        entry: &Entry,
        compression: Compression,
        effort: Effort,
    ) -> Result<Vec<u8>> {
        let unpacked = entry.unpack()?;
        let mut header = entry.header().to_vec();
        let mut payload = Vec::new();
        for image in &entry.images {
            let start = payload.len();
            payload.extend(
                self.replacement(image)
                    .map_or_else(|| unpacked.padded(image), Ok)?,
            );
            if entry.is_group() {
                pad(&mut payload);
                let offset = narrow(start)?;
                RawHeader::edit(&mut header[image.header_offset..], |member| {
                    member.payload_offset.set(LE, offset);
                    member.payload_size.set(LE, (payload.len() - start) as u64);
                });
            }
        }
        pack(header, &payload, compression, effort)
    }
}

/// Adds zeros to an entry's padding, which readers skip.
fn lengthen(entry: &mut Vec<u8>, zeros: usize) {
    RawHeader::edit(entry, |raw| {
        raw.payload_size
            .set(LE, raw.payload_size.get(LE) + zeros as u64);
    });
    entry.resize(entry.len() + zeros, 0);
}
