//! From what users type to a list of files.

use std::path::{Path, PathBuf};

use estimo_error::{Error, Result};
use glob::{MatchOptions, Pattern};

use crate::Storage;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// It ends a walk through links that lead back up.
const DEEPEST: usize = 16;

/// Spark and Hadoop leave `_SUCCESS`, `.crc` files and `_temporary` beside their output.
fn is_data(name: &str) -> bool {
    !name.starts_with(['.', '_'])
}

impl Storage {
    /// The files that paths, folders and glob patterns name, each one's matches sorted. `-` stays as it is.
    pub fn expand(&self, patterns: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for pattern in patterns {
            let (before, is_pattern) = (files.len(), pattern.to_string_lossy().contains(WILDCARDS));
            let cause = if pattern == Path::new("-") || self.is_file(pattern)? {
                files.push(pattern.clone());
                continue;
            } else if self.is_folder(pattern)? {
                self.add_folder(pattern, 0, &mut files)?;
                "the folder holds no data files"
            } else if is_pattern {
                self.add_matches(pattern, &mut files)?;
                "no file matches this pattern"
            } else {
                "there is no such file"
            };
            if files.len() == before {
                return Err(Error::io("read", pattern, cause).with_hint(
                    "paths in a spec are relative to the spec, and others to the working folder",
                ));
            }
        }
        Ok(files)
    }

    /// A folder with no files of its own is a partitioned table, whose files lie deeper.
    fn add_folder(&self, folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
        let entries = self.entries(folder)?.into_iter().filter(|(name, _)| is_data(name));
        let (folders, own): (Vec<_>, Vec<_>) = entries.partition(|(_, is_folder)| *is_folder);
        for (name, _) in folders.iter().filter(|_| own.is_empty() && depth < DEEPEST) {
            self.add_folder(&folder.join(name), depth + 1, files)?;
        }
        files.extend(own.iter().map(|(name, _)| folder.join(name)));
        Ok(())
    }

    fn add_matches(&self, pattern: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
        let mut base = Path::new("");
        for folder in pattern.ancestors().skip(1) {
            // A folder that exists is meant literally, even if its name has brackets.
            if !folder.to_string_lossy().contains(WILDCARDS) || self.is_folder(folder)? {
                base = folder;
                break;
            }
        }
        let parts = pattern.strip_prefix(base).unwrap_or(pattern).iter();
        let parts: Result<Vec<_>, _> = parts.map(|part| Pattern::new(&part.to_string_lossy())).collect();
        self.walk(base, &parts.map_err(|cause| Error::io("read", pattern, cause))?, 0, files)
    }

    fn walk(&self, folder: &Path, parts: &[Pattern], depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
        let Some((part, rest)) = parts.split_first().filter(|_| depth <= DEEPEST) else { return Ok(()) };
        let (options, is_any_depth) = (
            MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() },
            part.as_str() == "**",
        );
        if is_any_depth {
            self.walk(folder, rest, depth, files)?;
        }
        for (name, is_folder) in
            self.entries(if folder == Path::new("") { Path::new(".") } else { folder })?
        {
            let is_wanted = is_data(&name) || !part.as_str().starts_with('*');
            match is_folder {
                _ if !is_wanted || !part.matches_with(&name, options) => {}
                true => {
                    self.walk(&folder.join(name), if is_any_depth { parts } else { rest }, depth + 1, files)?
                }
                false => files.extend(rest.is_empty().then(|| folder.join(name))),
            }
        }
        Ok(())
    }
}
