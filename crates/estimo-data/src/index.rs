//! Chunks by number, which shuffling across whole files and resuming both need.

use std::path::PathBuf;
use std::sync::Arc;

use estimo_error::{Error, Result};
use estimo_kernels::Pool;
use estimo_kernels::hashing::concatenate;
use estimo_kernels::random::Random;
use estimo_storage::Storage;
use xxhash_rust::xxh3::xxh3_64;

use crate::chunk::{Layout, Origin};
use crate::cutter::Cut;
use crate::files::{OpenFile, Rows};
use crate::spool::{Spool, Spooled};
use crate::typed::{ParquetFile, Slice};
use crate::{CHUNK_ROWS, Chunk, Input};

/// Where each chunk of some files lies. It takes about a sixth of a byte for each row.
#[derive(Clone)]
pub struct Index {
    all: Arc<Entries>,
    part: Option<Part>,
}

struct Entries {
    storage: Storage,
    entries: Vec<Entry>,
    spool: Arc<Spool>,
    rows: u64,
    fingerprint: u64,
}

struct Entry {
    origin: Arc<Origin>,
    cut: Cut,
    /// `None` if the file itself has it.
    spooled: Option<Spooled>,
    /// Set if a table has it.
    slice: Option<Box<Slice>>,
    rows_before: u64,
}

/// The rows that are held out, or the others.
#[derive(Clone, Copy)]
struct Part {
    share: f64,
    seed: u64,
    is_held: bool,
}

impl Part {
    /// Of the first so many. Every stretch of the data gives its share.
    fn held(self, rows: u64) -> u64 {
        (rows as f64 * self.share).round() as u64
    }

    fn rows_of(self, entry: &Entry) -> Vec<usize> {
        let held = self.held(entry.rows_before + entry.cut.rows as u64) - self.held(entry.rows_before);
        let mut rows: Vec<usize> = (0..entry.cut.rows).collect();
        Random::keyed(&[self.seed, entry.rows_before]).shuffle(&mut rows);
        let others = rows.split_off(rows.len().min(held as usize));
        itertools::sorted(if self.is_held { rows } else { others }).collect()
    }
}

impl Entries {
    fn push(&mut self, origin: &Arc<Origin>, (cut, spooled, hash): (Cut, Option<Spooled>, u64)) {
        self.entries.push(Entry {
            origin: Arc::clone(origin),
            cut,
            spooled,
            slice: None,
            rows_before: self.rows,
        });
        (self.rows, self.fingerprint) = (self.rows + cut.rows as u64, concatenate(self.fingerprint, hash));
    }

    /// Decoding is most of the work on Parquet, so threads share it by stripes of rows.
    fn add_parquet(
        &mut self,
        pool: &Pool,
        origin: &Arc<Origin>,
        file: &Arc<ParquetFile>,
        progress: &mut impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let (file, spool, rows) = (Arc::clone(file), Arc::clone(&self.spool), file.rows());
        // Each stripe decodes the columns' dictionaries anew, so they are few and long.
        let length = rows.div_ceil(pool.threads()).clamp(1 << 14, 1 << 20).next_multiple_of(CHUNK_ROWS);
        let decode = move |first: usize| -> Result<Vec<_>> {
            let (mut stripe, mut bytes, mut chunks) =
                (file.stripe(first..rows.min(first + length))?, Vec::new(), Vec::new());
            while let Some(cut) = stripe.next(&mut bytes)? {
                chunks.push((cut, Some(spool.put(&bytes)?), xxh3_64(&bytes)));
            }
            Ok(chunks)
        };
        for chunks in pool.pipeline((0..rows).step_by(length), pool.threads(), decode) {
            chunks?.into_iter().for_each(|chunk| self.push(origin, chunk));
            progress(self.rows)?;
        }
        Ok(())
    }
}

impl Index {
    /// Reads the files once, without parsing them. Of those that cannot be read by ranges, up to `memory` bytes are
    /// kept in memory. `progress` gets the rows so far, and may stop it.
    pub fn build(
        input: &Input,
        paths: &[PathBuf],
        pool: &Pool,
        memory: u64,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Self> {
        let (storage, spool) = (input.storage.clone(), Arc::new(Spool::new(memory)));
        let mut all = Entries { storage, entries: Vec::new(), spool, rows: 0, fingerprint: 0 };
        let slices =
            input.table.iter().map(|table| table.slices(input)).next().transpose()?.unwrap_or_default();
        let hash = |slice: Slice| slice.chunk().map(|chunk| (xxh3_64(&chunk.bytes), slice));
        for hashed in pool.pipeline(slices.into_iter(), 4 * pool.threads(), hash) {
            let (hash, slice) = hashed?;
            all.push(slice.origin(), (slice.cut, None, hash));
            all.entries.last_mut().into_iter().for_each(|entry| entry.slice = Some(Box::new(slice.clone())));
        }
        for path in paths {
            let mut file = OpenFile::new(input, path)?;
            let origin = Arc::clone(&file.origin);
            if let Rows::Parquet(parquet, _) = &file.rows {
                all.add_parquet(pool, &origin, parquet, &mut progress)?;
                continue;
            }
            while let Some((cut, bytes)) = file.next()? {
                let spooled = origin.version.is_none().then(|| all.spool.put(bytes)).transpose()?;
                all.push(&origin, (cut, spooled, xxh3_64(bytes)));
                progress(all.rows)?;
            }
        }
        Ok(Self { all: Arc::new(all), part: None })
    }

    /// The rows to train on, and a seeded share of them to hold out. Both have every chunk, some perhaps empty.
    pub fn split(&self, share: f64, seed: u64) -> [Self; 2] {
        [false, true]
            .map(|is_held| Self { all: Arc::clone(&self.all), part: Some(Part { share, seed, is_held }) })
    }

    pub fn chunks(&self) -> usize {
        self.all.entries.len()
    }

    pub fn rows(&self) -> u64 {
        match self.part {
            Some(part) if part.is_held => part.held(self.all.rows),
            part => self.all.rows - part.map_or(0, |part| part.held(self.all.rows)),
        }
    }

    /// A hash of all the rows' bytes. It stays the same if files are moved or compressed.
    pub fn fingerprint(&self) -> u64 {
        let settings =
            self.part.iter().flat_map(|part| [part.share.to_bits(), part.seed, part.is_held.into()]);
        settings.fold(self.all.fingerprint, concatenate)
    }

    /// The names of the first file's columns, if it states their order.
    pub fn header(&self) -> Option<&[String]> {
        let origin = &self.all.entries.first()?.origin;
        match &origin.layout {
            Layout::Table(table) if !table.has_header => None,
            Layout::Examples(_) => None,
            _ => origin.names(),
        }
    }

    pub fn read(&self, number: usize) -> Result<Chunk> {
        let entry @ Entry { origin, cut, spooled, slice, .. } = &self.all.entries[number];
        let bytes = match (spooled, slice) {
            (Some(spooled), _) => self.all.spool.get(spooled)?,
            (_, Some(slice)) => slice.chunk()?.bytes,
            _ => {
                // Opened each time, so that thousands of files need no more descriptors than one.
                let (file, mut bytes) = (self.all.storage.open(&origin.path)?, vec![0; cut.length]);
                if file.version() != origin.version {
                    return Err(Error::io("read", &origin.path, "it changed during the run")
                        .with_hint("train on a copy that nothing else writes to"));
                }
                file.read_at(cut.offset, &mut bytes).map(|()| bytes)?
            }
        };
        Ok(Chunk {
            origin: Arc::clone(origin),
            cut: *cut,
            bytes,
            kept: self.part.map(|part| part.rows_of(entry)),
        })
    }
}
