//! A trainer's packages. None of their members may lead out of the folder that it is unpacked in.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use estimo_error::{Error, Result, human_bytes, offer, quoted};
use flate2::read::MultiGzDecoder;
use itertools::Itertools;

const MOST_MEMBERS: usize = 200_000;
const MOST_BYTES: u64 = 8 << 30;
const BUILD_FILES: [&str; 2] = ["setup.py", "pyproject.toml"];
/// Of a file or a folder beside a `setup.py` that is sent along, such as its README.
const LARGEST_COMPANION: u64 = 8 << 20;

fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "whl" || ending == "zip")
}

fn open_tar(path: &Path) -> std::io::Result<tar::Archive<Box<dyn Read>>> {
    let file = File::open(path)?;
    Ok(tar::Archive::new(if path.extension().is_some_and(|ending| ending == "tar") {
        Box::new(file)
    } else {
        Box::new(MultiGzDecoder::new(file))
    }))
}

fn stays_within(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// The names in an archive, or why it is refused.
pub fn members(path: &Path) -> Result<Vec<PathBuf>> {
    let (mut names, mut bytes) = (Vec::new(), 0u64);
    let mut add = |name: PathBuf, link: Option<PathBuf>, size: u64| {
        bytes = bytes.saturating_add(size);
        if !stays_within(&name) || link.is_some_and(|link| !stays_within(&link)) {
            return Err(std::io::Error::other(format!(
                "its member {} leads out of its folder",
                quoted(&*name.to_string_lossy())
            )));
        } else if names.len() >= MOST_MEMBERS || bytes > MOST_BYTES {
            return Err(std::io::Error::other(format!(
                "it is over the limit of {MOST_MEMBERS} files or {}",
                human_bytes(MOST_BYTES.into())
            )));
        }
        names.push(name.components().filter(|part| *part != Component::CurDir).collect());
        Ok(())
    };
    let mut list = || -> std::io::Result<()> {
        if is_zip(path) {
            let mut archive = zip::ZipArchive::new(File::open(path)?)?;
            return (0..archive.len()).try_for_each(|at| {
                let member = archive.by_index_raw(at)?;
                add(String::from_utf8_lossy(member.name_raw()).into_owned().into(), None, member.size())
            });
        }
        open_tar(path)?.entries()?.try_for_each(|member| {
            let member = member?;
            add(member.path()?.into_owned(), member.link_name()?.map(Into::into), member.size())
        })
    };
    let name = quoted(&*path.file_name().unwrap_or_default().to_string_lossy());
    list().map_err(|cause| {
        Error::data(format!("the package {name} cannot be used: {cause}"))
            .with_hint("a package is a .tar.gz, a .whl or a .zip")
    })?;
    Ok(names)
}

/// Whether it is just source files, which need no pip.
pub fn is_plain(path: &Path) -> Result<bool> {
    let builds =
        |name: &PathBuf| name.iter().count() <= 2 && BUILD_FILES.iter().any(|file| name.ends_with(file));
    Ok(!is_zip(path)
        && (path.to_string_lossy().ends_with(".source.tar.gz") || !members(path)?.iter().any(builds)))
}

pub fn unpack(path: &Path, folder: &Path) -> Result<()> {
    open_tar(path)
        .and_then(|mut archive| archive.unpack(folder))
        .map_err(|cause| Error::io("unpack", path, cause))
}

/// Refuses a module whose package is among these files, but which is not itself.
pub fn check_module(module: &str, files: &[PathBuf]) -> Result<()> {
    let top = module.split('.').next().unwrap_or_default();
    let name = |file: &PathBuf| {
        let parts =
            file.with_extension("").iter().map(|part| part.to_string_lossy().into_owned()).collect_vec();
        let start = parts
            .iter()
            .rposition(|part| part == top)
            .filter(|_| file.extension().is_some_and(|ending| ending == "py" || ending == "pyc"))?;
        Some(parts[start..].join(".").trim_end_matches(".__main__").to_owned())
            .filter(|name| !name.ends_with("__init__"))
    };
    let has = |file: &PathBuf| {
        ["", "/__main__"]
            .iter()
            .any(|more| file.with_extension("").ends_with(module.replace('.', "/") + more))
    };
    let known = files.iter().filter_map(name).collect_vec();
    match known.is_empty() || files.iter().any(has) {
        true => Ok(()),
        false => Err(Error::spec(format!("the package has no module {}", quoted(module)))
            .with_hint(offer(module, known.iter().map(String::as_str)))),
    }
}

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
