//! From a path to a stream of UTF-8.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use estimo_error::{Error, Result, human_bytes};
use estimo_storage::{Storage, Version};

pub type Stream = Box<dyn Read + Send>;

pub struct Source {
    pub stream: Stream,
    /// Set if the stream is the file's own bytes, which can then be read again by ranges.
    pub version: Option<Version>,
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// How messages call this file.
pub fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn read_error(path: &Path, cause: io::Error) -> Error {
    match is_standard_input(path) {
        true => Error::data(format!("cannot read standard input: {cause}")),
        false => Error::io("read", path, cause),
    }
}

impl Source {
    pub fn open(storage: &Storage, path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (version, mut stream): (_, Stream) = match is_standard_input(path) {
            true => (None, Box::new(io::stdin())),
            false => storage.open(path).map(|reader| (reader.version(), Box::new(reader) as Stream))?,
        };
        let mut start = Vec::new();
        stream.by_ref().take(4).read_to_end(&mut start).map_err(|cause| read_error(path, cause))?;
        let gzip = start.starts_with(&[0x1f, 0x8b]);
        let as_it_is = !gzip && encoding.is_none() && Encoding::for_bom(&start).is_none();
        let mut stream: Stream = Box::new(Cursor::new(start).chain(stream));
        if as_it_is {
            return Ok(Self { stream, version });
        }
        if gzip {
            stream = Box::new(flate2::read::MultiGzDecoder::new(stream));
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Self { stream: Box::new(decoder.build(stream)), version: None })
    }
}

/// A whole text file of at most `limit` bytes.
pub fn read_text(storage: &Storage, path: &Path, limit: u64) -> Result<String> {
    let mut text = String::new();
    let mut stream = Source::open(storage, path, None)?.stream.take(limit + 1);
    let read = stream.read_to_string(&mut text);
    if stream.limit() == 0 {
        return Err(Error::io(
            "read",
            path,
            format!("it is over the limit of {}", human_bytes(limit.into())),
        ));
    }
    read.map(|_| text).map_err(|cause| read_error(path, cause))
}
