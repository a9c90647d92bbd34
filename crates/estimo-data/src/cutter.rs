//! Cutting a stream into runs of whole records. This is the only part of reading that is serial.

use std::io::{Cursor, ErrorKind, Read};
use std::path::PathBuf;

use estimo_error::{Error, Result};
use estimo_formats::records;

use crate::CHUNK_ROWS;
use crate::source::{Stream, name_of, read_error};
use crate::text::{Dialect, Unfinished};

const LONGEST_RECORD: usize = 8 << 20;
const LARGEST_EXAMPLE: u64 = 64 << 20;
/// Keeps a chunk of very long rows small. It is far above [`CHUNK_ROWS`] ordinary ones.
const LARGEST_CHUNK: usize = 16 << 20;
/// Small enough that what was read is still in the second-level cache when it is scanned.
const READ: usize = 128 << 10;

pub struct Cutter {
    stream: Stream,
    path: PathBuf,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet cut.
    start: usize,
    end: usize,
    ended: bool,
    /// Of `start`, in the stream.
    offset: u64,
    line: u64,
}

/// The place of a run of records.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub offset: u64,
    pub length: usize,
    /// Or the number of its first record or row.
    pub first_line: u64,
    pub rows: usize,
    /// Whether every line is a plain record.
    pub is_plain: bool,
}

impl Cutter {
    pub fn new(stream: Stream, path: PathBuf) -> Self {
        Self { stream, path, buffer: Vec::new(), start: 0, end: 0, ended: false, offset: 0, line: 1 }
    }

    /// The start of the stream, long enough to hold a title, a header and a row, and whether that is all of it.
    pub fn head(&mut self) -> Result<(&[u8], bool)> {
        let lines = |text: &[u8]| memchr::memchr2_iter(b'\n', b'\r', text).take(128).count();
        while !self.ended && self.end < 2 * LONGEST_RECORD && lines(&self.buffer[..self.end]) < 128 {
            self.read_more(self.end)?;
        }
        Ok((&self.buffer[..self.end], self.ended))
    }

    /// All that is left of the stream.
    pub fn into_stream(mut self) -> Stream {
        self.buffer.truncate(self.end);
        Box::new(Cursor::new(self.buffer.split_off(self.start)).chain(self.stream))
    }

    pub fn skip(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.offset += bytes as u64;
        self.line += lines;
    }

    /// The next run of rows and its text.
    pub fn next(&mut self, dialect: &Dialect) -> Result<Option<(Cut, &[u8])>> {
        let (mut length, mut lines, mut rows, mut is_plain) = (0, 0, 0, true);
        while rows < CHUNK_ROWS && length < LARGEST_CHUNK {
            let rest = &self.buffer[self.start + length..self.end];
            if rest.is_empty() && self.ended {
                break;
            }
            match dialect.record(rest, self.ended) {
                Ok(record) if record.length > LONGEST_RECORD => {
                    return Err(unfinished(Unfinished::Line).at(format!(
                        "{}, line {}",
                        name_of(&self.path),
                        self.line + lines
                    )));
                }
                Ok(record) if rows == 0 && !record.is_row => self.skip(record.consumed, record.lines),
                Ok(record) => {
                    (length, lines) = (length + record.consumed, lines + record.lines);
                    rows += usize::from(record.is_row);
                    is_plain &= record.is_plain;
                }
                Err(why) if why == Unfinished::StrayQuote || self.ended || rest.len() > LONGEST_RECORD => {
                    return Err(unfinished(why).at(format!(
                        "{}, line {}",
                        name_of(&self.path),
                        self.line + lines
                    )));
                }
                Err(_) => self.read_more(rest.len())?,
            }
        }
        let cut = Cut { offset: self.offset, length, first_line: self.line, rows, is_plain };
        self.skip(length, lines);
        Ok((rows > 0).then(|| (cut, &self.buffer[self.start - length..self.start])))
    }

    /// The next run of TFRecord's records.
    pub fn next_examples(&mut self) -> Result<Option<(Cut, &[u8])>> {
        let (mut length, mut rows) = (0, 0);
        while rows < CHUNK_ROWS && length < LARGEST_CHUNK {
            let rest = &self.buffer[self.start + length..self.end];
            let cause = match records::data_length(rest) {
                None if rest.is_empty() && self.ended => break,
                None if rest.len() >= records::HEADER => "its length does not match its checksum".to_owned(),
                Some(size) if size > LARGEST_EXAMPLE => {
                    format!("its {size} bytes are over the limit of {} MiB", LARGEST_EXAMPLE >> 20)
                }
                Some(size) if size as usize + records::HEADER + records::FOOTER <= rest.len() => {
                    (length, rows) = (length + size as usize + records::HEADER + records::FOOTER, rows + 1);
                    continue;
                }
                _ if self.ended => "the file ends within it".to_owned(),
                _ => {
                    self.read_more(rest.len())?;
                    continue;
                }
            };
            let (record, offset) = (self.line + rows as u64, self.offset + length as u64);
            return Err(Error::damaged(format!(
                "{}, record {record} at byte {offset}: {cause}",
                name_of(&self.path)
            )));
        }
        let cut = Cut { offset: self.offset, length, first_line: self.line, rows, is_plain: false };
        self.skip(length, rows as u64);
        Ok((rows > 0).then(|| (cut, &self.buffer[self.start - length..self.start])))
    }

    /// Reads at least `at_least` bytes, so that scanning a long record again and again stays linear.
    fn read_more(&mut self, at_least: usize) -> Result<()> {
        let at_least = at_least.clamp(1, LONGEST_RECORD / 8);
        let room = at_least.max(READ);
        if self.end + room > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.buffer.resize(self.buffer.len().max(self.end + 2 * room), 0);
        }
        let (wanted, limit) = (self.end + at_least, self.end + room);
        while self.end < wanted && !self.ended {
            match self.stream.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => self.ended = true,
                Ok(read) => self.end += read,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(read_error(&self.path, cause)),
            }
        }
        Ok(())
    }
}

fn unfinished(why: Unfinished) -> Error {
    match why {
        Unfinished::Line => {
            Error::data(format!("the line is over the limit of {} MiB", LONGEST_RECORD >> 20))
        }
        Unfinished::Quote | Unfinished::StrayQuote => Error::data("a quote opens here and is never closed")
            .with_hint(
                "close it, or set `input.quotes: false` if quotes are ordinary characters in this file",
            ),
    }
}
