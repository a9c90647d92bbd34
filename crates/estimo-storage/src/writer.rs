//! Writing files that appear whole or not at all, and logs that grow.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use estimo_error::{Error, Result, is_url};

use crate::Storage;
use crate::bucket::{Object, Upload};

const PARTIAL: &str = ".estimo-partial";
/// An object cannot grow, so a log in a bucket is sent whole each time, up to this size.
const LARGEST_LOG_OBJECT: usize = 1 << 20;

struct DiskFile {
    storage: Storage,
    file: File,
    /// How messages call it.
    path: PathBuf,
}

impl DiskFile {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.storage.change(|| self.file.write_all(bytes)).map_err(|cause| write_error(&self.path, cause))
    }
}

enum Sink {
    Disk(DiskFile),
    Bucket(Upload),
}

/// A file being written. It may not buffer, so hand it large pieces.
pub struct Writer(Sink);

impl Writer {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.0 {
            Sink::Disk(file) => file.write(bytes),
            Sink::Bucket(upload) => upload.write(bytes),
        }
    }

    fn finish(&mut self) -> Result<()> {
        match &mut self.0 {
            Sink::Disk(DiskFile { storage, file, path }) => {
                storage.change(|| file.sync_all()).map_err(|cause| write_error(path, cause))
            }
            Sink::Bucket(upload) => upload.finish(),
        }
    }
}

enum LogSink {
    Disk(DiskFile),
    Bucket(Object, Vec<u8>),
}

/// A file that readers may follow as it grows.
pub struct Log(LogSink);

impl Log {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.0 {
            LogSink::Disk(file) => file.write(bytes),
            LogSink::Bucket(object, all) => {
                all.extend(bytes);
                object.put(all.clone())
            }
        }
    }

    /// Whether it is time to go on in a new one.
    pub fn is_full(&self) -> bool {
        matches!(&self.0, LogSink::Bucket(_, all) if all.len() >= LARGEST_LOG_OBJECT)
    }
}

fn write_error(path: &Path, cause: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let error = Error::io("write", path, &cause);
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            error.with_hint("make room and run the same command again")
        }
        _ => error,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Not every file system can sync a folder, and the file is in place either way.
fn sync_folder_of(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// Whether a file is still being written, or was left by a writer that died.
pub fn is_partial(name: &str) -> bool {
    name.ends_with(PARTIAL) && name.rsplit('/').next().is_some_and(|last| last.starts_with('.'))
}

fn partial_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(".{name}.{}{PARTIAL}", std::process::id()))
}

impl Storage {
    /// Writes a file durably. Until `fill` has succeeded, readers see the old file or none.
    pub fn put<T>(&self, path: &Path, fill: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        if let Some(object) = self.buckets.object(path)? {
            let mut writer = Writer(Sink::Bucket(Upload::new(object)));
            return fill(&mut writer).and_then(|value| writer.finish().map(|()| value));
        }
        if path.exists() && !path.is_file() {
            // A device or a pipe must be written to, not replaced.
            return fill(&mut Writer(Sink::Disk(self.create(path, path)?)));
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let partial = partial_name(&target);
        let mut writer = Writer(Sink::Disk(self.create(&partial, path)?));
        let written = fill(&mut writer).and_then(|value| {
            writer.finish()?;
            self.change(|| std::fs::rename(&partial, &target)).map_err(|cause| write_error(path, cause))?;
            sync_folder_of(&target);
            Ok(value)
        });
        if written.is_err() {
            let _ = self.remove(&partial);
        }
        written
    }

    pub fn put_bytes(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.put(path, |writer| writer.write(bytes))
    }

    /// Makes a new folder of the files that `fill` puts in the one it is given. On a disk it appears whole or not at
    /// all. In a bucket its files appear one by one, so `fill` must end with the one that readers look for.
    pub fn put_folder(&self, path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if is_url(path) {
            return fill(path).inspect_err(|_| drop(self.remove(path)));
        }
        let partial = partial_name(path);
        let written = fill(&partial).and_then(|()| {
            self.change(|| std::fs::rename(&partial, path)).map_err(|cause| write_error(path, cause))
        });
        match written {
            Ok(()) => sync_folder_of(path),
            Err(_) => drop(self.remove(&partial)),
        }
        written
    }

    /// Removes a folder so that readers who look for the file `marker` in it find all or nothing.
    pub fn withdraw_folder(&self, path: &Path, marker: &str) -> Result<()> {
        if is_url(path) {
            return self.remove(&path.join(marker)).and_then(|()| self.remove(path));
        }
        let partial = partial_name(path);
        self.change(|| std::fs::rename(path, &partial)).map_err(|cause| Error::io("remove", path, cause))?;
        self.remove(&partial)
    }

    pub fn start_log(&self, path: &Path) -> Result<Log> {
        Ok(Log(match self.buckets.object(path)? {
            Some(object) => LogSink::Bucket(object, Vec::new()),
            None => LogSink::Disk(self.create(path, path)?),
        }))
    }

    /// Removes what writers that died left in a folder. The caller must hold its lock.
    pub fn sweep(&self, folder: &Path) -> Result<()> {
        let names = self.list(folder)?;
        names
            .iter()
            .filter(|name| name.ends_with(PARTIAL))
            .try_for_each(|name| self.remove(&folder.join(name)))
    }

    fn create(&self, path: &Path, shown: &Path) -> Result<DiskFile> {
        let file = self.change(|| std::fs::create_dir_all(folder_of(path)).and_then(|()| File::create(path)));
        let file = file.map_err(|cause| write_error(shown, cause))?;
        Ok(DiskFile { storage: self.clone(), file, path: shown.to_owned() })
    }
}
