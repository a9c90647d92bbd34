//! The names of projects. A project needs no creating: it exists once something is stored in it.

use estimo::{Error, Result};
use estimo_error::{listed, quoted};

/// That of a client which names none.
pub const DEFAULT_PROJECT: &str = "default";
const LONGEST_NAME: usize = 128;

/// Google's ids fit, also those with a domain in front, as in `example.com:ads`.
pub fn check_project(name: &str) -> Result<()> {
    let is_allowed = |letter: char| letter.is_alphanumeric() || "-_.:".contains(letter);
    if name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed) && name.len() <= LONGEST_NAME {
        return Ok(());
    }
    Err(Error::spec(format!("a project cannot be called {}", quoted(name))).with_hint(format!(
        "a name starts with a letter or a digit, and has at most {LONGEST_NAME} of those and of `-_.:`"
    )))
}

/// The next step for a name that only other projects have.
pub fn found_elsewhere(projects: &[String]) -> Option<String> {
    if projects.is_empty() {
        return None;
    }
    Some(format!("there is one in {}, which --project chooses", listed(projects)))
}
