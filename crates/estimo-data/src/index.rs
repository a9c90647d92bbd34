//! Chunks by number, which shuffling across whole files and resuming both need.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use estimo_error::{Error, Result};
use estimo_storage::Storage;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::chunk::{OpenFile, Origin};
use crate::text::Cut;
use crate::{Chunk, Input};

/// Where each chunk of some files lies. It takes about a tenth of a byte for each row.
pub struct Index {
    storage: Storage,
    chunks: Vec<(Arc<Origin>, Cut)>,
    /// A nameless temporary file with the text of the streams that cannot be read by ranges.
    spool: Option<File>,
    rows: u64,
    fingerprint: u64,
}

fn spool_error(cause: std::io::Error) -> Error {
    Error::io("keep the unpacked input in", &std::env::temp_dir(), cause)
        .with_hint("set TMPDIR to a folder with room for it, or give plain UTF-8 files, which need none")
}

impl Index {
    /// Reads the files once, without parsing them. `progress` gets the rows so far, and may stop it.
    pub fn build(
        input: &Input,
        paths: &[PathBuf],
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Self> {
        let mut index =
            Self { storage: input.storage.clone(), chunks: Vec::new(), spool: None, rows: 0, fingerprint: 0 };
        let mut spooled = 0;
        for path in paths {
            let mut file = OpenFile::new(input, path)?;
            let origin = Arc::clone(&file.origin);
            while let Some((mut cut, text)) = file.next()? {
                if origin.version.is_none() {
                    let spool = match &mut index.spool {
                        Some(spool) => spool,
                        None => index.spool.insert(tempfile::tempfile().map_err(spool_error)?),
                    };
                    spool.write_all(text).map_err(spool_error)?;
                    cut.offset = spooled;
                    spooled += text.len() as u64;
                }
                index.fingerprint = xxh3_64_with_seed(text, index.fingerprint);
                index.rows += cut.rows as u64;
                index.chunks.push((Arc::clone(&origin), cut));
                progress(index.rows)?;
            }
        }
        Ok(index)
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// A hash of all the rows' text. It stays the same if files are moved or compressed.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The first file's header.
    pub fn header(&self) -> Option<&[String]> {
        let table = self.chunks.first()?.0.table.as_ref()?;
        table.has_header.then_some(&table.names)
    }

    pub fn read(&self, number: usize) -> Result<Chunk> {
        let (origin, cut) = self.chunks[number].clone();
        let mut text = vec![0; cut.length];
        if let Some(spool) = self.spool.as_ref().filter(|_| origin.version.is_none()) {
            spool.read_exact_at(&mut text, cut.offset).map_err(spool_error)?;
        } else {
            // Opened each time, so that thousands of files need no more descriptors than one.
            let file = self.storage.open(&origin.path)?;
            if file.version() != origin.version {
                return Err(Error::io("read", &origin.path, "it changed during the run")
                    .with_hint("train on a copy that nothing else writes to"));
            }
            file.read_at(cut.offset, &mut text)?;
        }
        Ok(Chunk { origin, cut, text })
    }
}
