//! From a package's folder to the archives that are staged.

use std::fs::File;
use std::path::{Path, PathBuf};

use estimo_error::{Error, Result, quoted};
use itertools::Itertools;

use crate::archives::MOST_MEMBERS;
use crate::packages::check_module;

/// Of a file or a folder beside a `setup.py` that is sent along, such as its README.
const LARGEST_COMPANION: u64 = 8 << 20;

/// The files of a folder and of those in it, by their paths from `base`.
fn walk(base: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries =
        base.join(folder).read_dir().map_err(|cause| Error::io("list", &base.join(folder), cause))?;
    for name in entries
        .flatten()
        .map(|entry| entry.file_name())
        .sorted()
        .filter(|name| name != "__pycache__" && name != ".git")
    {
        let path = folder.join(name);
        if files.len() >= MOST_MEMBERS || path.iter().count() > 32 {
            return Err(Error::io(
                "pack",
                &base.join(path),
                "the package has too many files, or a link that leads in a circle",
            ));
        } else if base.join(&path).is_dir() {
            walk(base, &path, files)?;
        } else if base.join(&path).is_file() {
            files.push(path);
        }
    }
    Ok(())
}

/// A package's folder, as `--package-path` names it.
pub struct Source {
    /// The folder that holds it.
    pub parent: PathBuf,
    name: String,
    files: Vec<PathBuf>,
}

impl Source {
    pub fn open(path: &Path, module: &str) -> Result<Self> {
        let folder = path
            .canonicalize()
            .ok()
            .filter(|folder| folder.is_dir())
            .ok_or_else(|| Error::io("use the package", path, "there is no such folder"))?;
        let (parent, name) = (
            folder.parent().unwrap_or(&folder).to_owned(),
            folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        );
        let mut files = Vec::new();
        walk(&parent, Path::new(&name), &mut files)?;
        let top = module.split('.').next().unwrap_or_default();
        if top != name && !parent.join(top).exists() && !parent.join(top).with_extension("py").exists() {
            return Err(Error::spec(format!("the module {} is not in {}", quoted(module), folder.display()))
                .with_hint(format!("its name starts with the folder's, as in `{name}.task`")));
        }
        check_module(module, &files).map_err(|cause| cause.at(folder.display()))?;
        Ok(Self { parent, name, files })
    }

    fn pack(&self, files: &[PathBuf], within: &Path, path: PathBuf) -> Result<PathBuf> {
        let write = || {
            let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
                File::create(&path)?,
                flate2::Compression::fast(),
            ));
            files.iter().try_for_each(|file| {
                archive.append_path_with_name(self.parent.join(file), within.join(file))
            })?;
            archive.into_inner()?.finish()
        };
        write().map_err(|cause| Error::io("pack", &self.parent.join(&self.name), cause)).map(|_| path)
    }

    /// The files of something beside `setup.py` that it may read. `None` for what looks like data or like its own output.
    fn companions(&self, name: PathBuf) -> Option<Vec<PathBuf>> {
        let mut files = Vec::new();
        if crate::pattern(r"^\.|^(build|dist)$|\.egg-info$").is_match(&name.to_string_lossy()) {
            return None;
        } else if self.parent.join(&name).is_dir() {
            walk(&self.parent, &name, &mut files).ok()?;
        } else {
            files.extend(Some(name).filter(|name| self.parent.join(name).is_file()));
        }
        let bytes: u64 =
            files.iter().flat_map(|file| self.parent.join(file).metadata()).map(|about| about.len()).sum();
        (bytes <= LARGEST_COMPANION).then_some(files)
    }

    /// An archive for pip if there is a `setup.py`, and then one with every file of the package, which that may leave out.
    pub fn archives(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let own = self.parent.join(&self.name);
        if !own.join("__init__.py").is_file() {
            return Err(Error::io("use the package", &own, "it has no __init__.py")
                .with_hint("give the folder that holds the module, and add an empty __init__.py to it"));
        }
        let (mut archives, mut files) = (Vec::new(), Vec::new());
        if self.parent.join("setup.py").is_file() {
            for entry in
                self.parent.read_dir().map_err(|cause| Error::io("list", &self.parent, cause))?.flatten()
            {
                let name = PathBuf::from(entry.file_name());
                match entry.path().join("__init__.py").is_file() {
                    true => walk(&self.parent, &name, &mut files)?,
                    false => files.extend(self.companions(name).unwrap_or_default()),
                }
            }
            archives.push(self.pack(
                &files,
                Path::new("project"),
                folder.join(format!("{}.tar.gz", self.name)),
            )?);
        }
        archives.push(self.pack(
            &self.files,
            Path::new(""),
            folder.join(format!("{}.source.tar.gz", self.name)),
        )?);
        Ok(archives)
    }
}
