//! Parquet files. Only the columns that a model reads are fetched and decoded.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Once};

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use bytes::Bytes;
use estimo_error::{Error, Result, is_url, quoted};
use estimo_storage::{Reader, Storage};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::{ChunkReader, Length};

use super::packed::{Columns, Packer};
use super::timestamps::with_true_timestamps;
use crate::cutter::Cut;
use crate::source::{Source, name_of, read_error};
use crate::spool::spool_error;
use crate::{CHUNK_ROWS, Field, Schema};

enum Place {
    Stored(Reader),
    /// A temporary copy of the parts that are needed, at their own offsets.
    Copied(File),
}

/// A file's bytes, which threads read at once.
#[derive(Clone)]
struct Shared {
    place: Arc<Place>,
    length: u64,
    /// Of the next read in order.
    offset: u64,
}

impl Read for Shared {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.length.saturating_sub(self.offset).min(out.len() as u64) as usize;
        match &*self.place {
            Place::Stored(reader) => {
                reader.read_at(self.offset, &mut out[..count]).map_err(io::Error::other)?
            }
            Place::Copied(file) => file.read_exact_at(&mut out[..count], self.offset)?,
        }
        self.offset += count as u64;
        Ok(count)
    }
}

impl Length for Shared {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Shared {
    type T = BufReader<Self>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        // It reads a page's header.
        Ok(BufReader::with_capacity(1024, Self { offset, ..self.clone() }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if offset.saturating_add(length as u64) > self.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        Self { offset, ..self.clone() }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub struct ParquetFile {
    name: String,
    bytes: Shared,
    about: ArrowReaderMetadata,
    mask: ProjectionMask,
    /// Each with its column among those that are decoded.
    fields: Vec<(Field, usize)>,
    /// The rows of each row group.
    groups: Vec<usize>,
}

thread_local! {
static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// The decoder panics on some damaged files. That becomes an error, and is not printed.
fn decoded<T, E: std::fmt::Display>(name: &str, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let damaged =
        |cause: &str| Error::damaged(format!("{name} cannot be read as Parquet: {}", quoted(cause)));
    static HUSH: Once = Once::new();
    HUSH.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |about| {
            if !IS_DECODING.get() {
                usual(about)
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.map_err(|_| damaged("its data is malformed"))?.map_err(|cause| damaged(&cause.to_string()))
}

/// Text as views, which are the quickest to decode.
fn with_views(about: ArrowReaderMetadata) -> ArrowReaderMetadata {
    let viewed = about.schema().fields().iter().map(|field| {
        let dtype =
            if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
        field.as_ref().clone().with_data_type(match dtype {
            DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
            other => other.clone(),
        })
    });
    let options =
        ArrowReaderOptions::new().with_schema(Arc::new(arrow_schema::Schema::new(viewed.collect_vec())));
    ArrowReaderMetadata::try_new(Arc::clone(about.metadata()), options).unwrap_or(about)
}

impl ParquetFile {
    pub fn open(
        storage: &Storage,
        path: &Path,
        mut source: Source,
        schema: &Schema,
    ) -> Result<(Self, Columns)> {
        let name = name_of(path);
        let (length, place) = if source.is_whole_file {
            storage.open(path).map(|reader| (reader.length(), Place::Stored(reader)))?
        } else {
            let mut file = tempfile::tempfile().map_err(spool_error)?;
            (
                io::copy(&mut source.stream, &mut file).map_err(|cause| read_error(path, cause))?,
                Place::Copied(file),
            )
        };
        let bytes = Shared { place: Arc::new(place), length, offset: 0 };
        let about = decoded(&name, || {
            ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())
                .map(with_views)
                .and_then(with_true_timestamps)
        })?;
        let (columns, positions) =
            Columns::bind(about.schema(), schema, "the file").map_err(|cause| cause.at(&name))?;
        let fields = &columns.fields;
        let read = positions.iter().copied().sorted().dedup().collect_vec();
        let groups = about
            .metadata()
            .row_groups()
            .iter()
            .map(|group| u32::try_from(group.num_rows()).map(|rows| rows as usize));
        let mut file = Self {
            groups: decoded(&name, || groups.try_collect())?,
            mask: ProjectionMask::roots(about.parquet_schema(), read.iter().copied()),
            fields: fields
                .iter()
                .cloned()
                .zip(positions.iter().map(|&at| read.partition_point(|&other| other < at)))
                .collect(),
            name,
            bytes,
            about,
        };
        if source.is_whole_file && is_url(path) {
            file.download()?;
        }
        Ok((file, columns))
    }

    /// The decoder jumps among the columns, and a request for each page would be slow.
    fn download(&mut self) -> Result<()> {
        let (copy, length) = (tempfile::tempfile().map_err(spool_error)?, self.bytes.length);
        copy.set_len(length).map_err(spool_error)?;
        let columns =
            self.about.metadata().row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
        let needed =
            columns.filter(|(leaf, _)| self.mask.leaf_included(*leaf)).map(|(_, column)| column.byte_range());
        let Place::Stored(reader) = &*self.bytes.place else { return Ok(()) };
        let mut buffer = vec![0; 1 << 20];
        for (start, size) in decoded(&self.name, || Ok::<_, Error>(needed.sorted()))? {
            let end = start.saturating_add(size).min(length);
            for offset in (start..end).step_by(buffer.len()) {
                let piece = &mut buffer[..(end - offset).min(1 << 20) as usize];
                reader.read_at(offset, piece)?;
                copy.write_all_at(piece, offset).map_err(spool_error)?;
            }
        }
        self.bytes.place = Arc::new(Place::Copied(copy));
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.groups.iter().sum()
    }

    pub fn stripe(self: &Arc<Self>, rows: Range<usize>) -> Result<Stripe> {
        let (mut groups, mut start, mut skipped) = (Vec::new(), 0, 0);
        for (group, &count) in self.groups.iter().enumerate() {
            skipped += if start + count <= rows.start { count } else { 0 };
            groups.extend((start + count > rows.start && start < rows.end).then_some(group));
            start += count;
        }
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.about.clone());
        let builder = builder
            .with_projection(self.mask.clone())
            .with_row_groups(groups)
            .with_batch_size(4 * CHUNK_ROWS);
        let reader =
            decoded(&self.name, || builder.with_offset(rows.start - skipped).with_limit(rows.len()).build())?;
        Ok(Stripe {
            file: Arc::clone(self),
            reader: Box::new(reader),
            batch: None,
            done: 0,
            rows,
            packer: Packer::default(),
        })
    }
}

/// Some rows of a file, as chunks.
pub struct Stripe {
    file: Arc<ParquetFile>,
    reader: Box<ParquetRecordBatchReader>,
    batch: Option<RecordBatch>,
    /// The rows of the batch that are in chunks.
    done: usize,
    /// Those that are left.
    rows: Range<usize>,
    packer: Packer,
}

impl Stripe {
    /// Puts the next chunk in `out`.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<Cut>> {
        let name = &self.file.name;
        if self.rows.is_empty() {
            return Ok(None);
        }
        let batch = match &self.batch {
            Some(batch) if self.done < batch.num_rows() => batch,
            _ => {
                let batch = decoded(name, || self.reader.next().transpose())?;
                let short = || Error::damaged(format!("{name} has fewer rows than it says"));
                self.done = 0;
                self.batch.insert(batch.ok_or_else(short)?)
            }
        };
        let rows = self.done..batch.num_rows().min(self.done + CHUNK_ROWS);
        out.clear();
        for (field, column) in &self.file.fields {
            self.packer
                .pack(batch.column(*column), rows.clone(), field, out)
                .map_err(|cause| cause.at(name))?;
        }
        self.packer.finish(out);
        let cut = Cut {
            offset: 0,
            length: out.len(),
            first_line: self.rows.start as u64 + 1,
            rows: rows.len(),
            is_plain: false,
        };
        (self.done, self.rows.start) = (rows.end, self.rows.start + rows.len());
        Ok(Some(cut))
    }
}
