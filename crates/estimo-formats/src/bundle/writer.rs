//! Writing a bundle, a piece at a time, so that a table is never copied whole.

use std::collections::BTreeMap;
use std::path::Path;

use estimo_error::Result;
use estimo_storage::{Storage, Writer};
use prost::Message;

use super::{index_path, shard_path, table};
use crate::masked;
use crate::proto::{BundleEntry, BundleHeader, DataType, TensorShape, Version};

const PIECE: usize = 1 << 18;

pub struct BundleWriter<'a> {
    file: &'a mut Writer,
    pending: Vec<u8>,
    entries: BTreeMap<String, Vec<u8>>,
    /// Of the tensor being written.
    offset: u64,
    size: u64,
    crc: u32,
}

/// Writes the tensors that `fill` adds. The index comes last, so a bundle that has one is whole.
pub fn write_bundle(
    storage: &Storage,
    prefix: &Path,
    fill: impl FnOnce(&mut BundleWriter) -> Result<()>,
) -> Result<()> {
    let mut entries = storage.put(&shard_path(prefix, 0, 1), |file| {
        let mut writer =
            BundleWriter { file, pending: Vec::new(), entries: BTreeMap::new(), offset: 0, size: 0, crc: 0 };
        fill(&mut writer)?;
        writer.file.write(&writer.pending)?;
        Ok(writer.entries)
    })?;
    let header = BundleHeader { num_shards: 1, endianness: 0, version: Some(Version { producer: 1 }) };
    entries.insert(String::new(), header.encode_to_vec());
    let entries: Vec<_> = entries.iter().map(|(name, entry)| (name.as_bytes(), entry.as_slice())).collect();
    storage.put_bytes(&index_path(prefix), &table::encode(&entries))
}

impl BundleWriter<'_> {
    /// Adds bytes to the tensor that the next [`Self::finish`] names.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.crc = crc32c::crc32c_append(self.crc, bytes);
        self.size += bytes.len() as u64;
        if self.pending.len() + bytes.len() < PIECE {
            self.pending.extend(bytes);
            return Ok(());
        }
        self.file.write(&std::mem::take(&mut self.pending))?;
        self.file.write(bytes)
    }

    pub fn finish(&mut self, name: &str, dtype: DataType, shape: &[usize]) {
        let entry = BundleEntry {
            dtype: dtype as i32,
            shape: Some(TensorShape::of(shape.iter().map(|&size| size as i64))),
            offset: self.offset,
            size: self.size,
            crc32c: masked(self.crc),
            ..BundleEntry::default()
        };
        self.entries.insert(name.to_owned(), entry.encode_to_vec());
        (self.offset, self.size, self.crc) = (self.offset + self.size, 0, 0);
    }

    pub fn float(&mut self, name: &str, value: f32) -> Result<()> {
        self.append(&value.to_le_bytes()).map(|()| self.finish(name, DataType::Float, &[]))
    }

    pub fn integer(&mut self, name: &str, value: i64) -> Result<()> {
        self.append(&value.to_le_bytes()).map(|()| self.finish(name, DataType::Int64, &[]))
    }

    pub fn string(&mut self, name: &str, value: &str) -> Result<()> {
        let mut length = Vec::new();
        prost::encoding::encode_varint(value.len() as u64, &mut length);
        self.append(&length)?;
        // The checksum takes the length as four bytes, not as the varint that is stored.
        self.crc = crc32c::crc32c(&(value.len() as u32).to_le_bytes());
        self.append(&masked(self.crc).to_le_bytes())?;
        self.append(value.as_bytes()).map(|()| self.finish(name, DataType::String, &[]))
    }
}
