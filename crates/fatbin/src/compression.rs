//! The ways in which an entry's payload is stored.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use lz4::block::CompressionMode::HIGHCOMPRESSION;

use gpuasm_syntax::limits::MAX_DECOMPRESSED_BYTES;

use crate::{Error, Result};

/// How an entry's payload is stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compression {
    /// As it is.
    #[default]
    None,
    /// As one zlib stream, which came before LZ4.
    Zlib,
    /// As one LZ4 block, which every driver reads.
    Lz4,
    /// As one zstd frame, which drivers read from CUDA 12.4 on.
    Zstd,
}

/// How much time to spend on making a payload small.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    Usual,
    Utmost,
}

const ZLIB_FLAG: u64 = 0x1000;
const LZ4_FLAG: u64 = 0x2000;
const ZSTD_FLAG: u64 = 0x8000;
/// All flags that name a compression. One of them is not known to occur.
pub(crate) const COMPRESSION_FLAGS: u64 = 0xf000;

impl Compression {
    /// Every method.
    pub const ALL: [Self; 4] = [Self::None, Self::Zlib, Self::Lz4, Self::Zstd];

    /// `none`, `zlib`, `lz4` or `zstd`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zlib => "zlib",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(crate) fn flag(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Zlib => ZLIB_FLAG,
            Self::Lz4 => LZ4_FLAG,
            Self::Zstd => ZSTD_FLAG,
        }
    }

    pub(crate) fn from_flags(flags: u64) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|compression| compression.flag() == flags & COMPRESSION_FLAGS)
    }

    pub(crate) fn compress(self, data: &[u8], effort: Effort) -> Result<Cow<'_, [u8]>> {
        let level = match effort {
            Effort::Usual => zstd::DEFAULT_COMPRESSION_LEVEL,
            Effort::Utmost => 19,
        };
        let packed = match self {
            Self::None => return Ok(data.into()),
            Self::Zlib => read_all(ZlibEncoder::new(data, flate2::Compression::best())),
            // NVIDIA's streams are smaller than those of lz4_flex, which has only the fast method.
            Self::Lz4 => match effort {
                Effort::Usual => Ok(lz4_flex::block::compress(data)),
                Effort::Utmost => lz4::block::compress(data, Some(HIGHCOMPRESSION(9)), false),
            },
            Self::Zstd => zstd::bulk::compress(data, level),
        };
        packed
            .map(Cow::Owned)
            .map_err(|error| Error::Refused(format!("cannot compress: {error}")))
    }

    /// The error is the rest of a sentence about the payload.
    pub(crate) fn decompress(self, payload: &[u8], size: u64) -> Result<Cow<'_, [u8]>, String> {
        if self == Self::None {
            return Ok(payload.into());
        }
        if size > MAX_DECOMPRESSED_BYTES as u64 {
            return Err(format!(
                "expands to {size} bytes, and the limit is {MAX_DECOMPRESSED_BYTES}"
            ));
        }
        let data = match self {
            Self::Zlib => match read_all(ZlibDecoder::new(payload).take(size + 1)) {
                Ok(data) if data.len() as u64 > size => Err(format!("it has over {size} bytes")),
                data => data.map_err(|e| e.to_string()),
            },
            Self::Lz4 => {
                lz4_flex::block::decompress(payload, size as usize).map_err(|e| e.to_string())
            }
            _ => zstd::bulk::decompress(payload, size as usize).map_err(|e| e.to_string()),
        };
        data.map(Cow::Owned)
            .map_err(|cause| format!("is not valid {}: {cause}", self.name()))
    }
}

fn read_all(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}
