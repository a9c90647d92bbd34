//! From what users type to a list of files.

use std::path::{Path, PathBuf};

use estimo_error::{Error, Result};

use crate::Storage;

impl Storage {
    /// The files that paths, folders and glob patterns name, each one's matches sorted. `-` stays as it is.
    pub fn expand(&self, patterns: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for pattern in patterns {
            let found = self.matches(pattern)?;
            if found.is_empty() {
                let cause = match pattern.to_string_lossy() {
                    _ if pattern.is_dir() => "the folder holds no data files",
                    text if text.contains(['*', '?', '[']) => "no file matches this pattern",
                    _ => "there is no such file",
                };
                return Err(Error::io("read", pattern, cause).with_hint(
                    "paths in a spec are relative to the spec, and others to the working folder",
                ));
            }
            files.extend(found);
        }
        Ok(files)
    }

    fn matches(&self, pattern: &Path) -> Result<Vec<PathBuf>> {
        if pattern.is_dir() {
            // Spark and Hadoop leave `_SUCCESS` and `.crc` files beside their output.
            let names = self.list(pattern)?.into_iter().filter(|name| !name.starts_with(['.', '_']));
            return Ok(names.map(|name| pattern.join(name)).filter(|path| !path.is_dir()).collect());
        }
        if pattern == Path::new("-") || pattern.exists() {
            return Ok(vec![pattern.to_owned()]);
        }
        // A folder that exists is meant literally, even if its name has brackets.
        let base = pattern.ancestors().find(|path| path.is_dir()).unwrap_or(Path::new(""));
        let escaped = PathBuf::from(glob::Pattern::escape(&base.to_string_lossy()));
        let text = escaped.join(pattern.strip_prefix(base).unwrap_or(pattern));
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&text.to_string_lossy(), options);
        let paths: Result<Vec<_>, _> = paths.map_err(|cause| Error::io("read", pattern, cause))?.collect();
        let paths = paths.map_err(|cause| Error::io("list", cause.path(), cause.error()))?;
        Ok(paths.into_iter().filter(|path| !path.is_dir()).collect())
    }
}
