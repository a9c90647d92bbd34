//! Writing files that appear whole or not at all, and logs that grow.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use estimo_error::{Error, Result};

use crate::Storage;

const PARTIAL: &str = ".estimo-partial";

/// A file being written. It does not buffer, so hand it large pieces.
pub struct Writer {
    storage: Storage,
    file: File,
    path: PathBuf,
}

impl Writer {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.storage.change(|| self.file.write_all(bytes)).map_err(|cause| write_error(&self.path, cause))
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

fn partial_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(".{name}.{}{PARTIAL}", std::process::id()))
}

impl Storage {
    /// Writes a file durably. Until `fill` has succeeded, readers see the old file or none.
    pub fn put<T>(&self, path: &Path, fill: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        if path.exists() && !path.is_file() {
            // A device or a pipe must be written to, not replaced.
            return fill(&mut self.create(path, path)?);
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let partial = partial_name(&target);
        let mut writer = self.create(&partial, path)?;
        let written = fill(&mut writer).and_then(|value| {
            let commit = || {
                self.change(|| writer.file.sync_all())?;
                self.change(|| std::fs::rename(&partial, &target))
            };
            commit().map_err(|cause| write_error(path, cause))?;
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

    /// Makes a new folder of the files that `fill` puts in the one it is given. It appears whole or not at all.
    pub fn put_folder(&self, path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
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

    /// Removes a folder so that readers find all of it or nothing.
    pub fn withdraw_folder(&self, path: &Path) -> Result<()> {
        let partial = partial_name(path);
        self.change(|| std::fs::rename(path, &partial)).map_err(|cause| Error::io("remove", path, cause))?;
        self.remove(&partial)
    }

    /// Starts a file that readers may follow as it grows.
    pub fn start_log(&self, path: &Path) -> Result<Writer> {
        self.create(path, path)
    }

    /// Removes what writers that died left in a folder. The caller must hold its lock.
    pub fn sweep(&self, folder: &Path) -> Result<()> {
        let names = self.list(folder)?;
        names
            .iter()
            .filter(|name| name.ends_with(PARTIAL))
            .try_for_each(|name| self.remove(&folder.join(name)))
    }

    fn create(&self, path: &Path, shown: &Path) -> Result<Writer> {
        let file = self.change(|| std::fs::create_dir_all(folder_of(path)).and_then(|()| File::create(path)));
        let file = file.map_err(|cause| write_error(shown, cause))?;
        Ok(Writer { storage: self.clone(), file, path: shown.to_owned() })
    }
}
