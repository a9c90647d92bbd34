//! Taking gcloud's command lines, with only their first word changed.

use std::ffi::OsString;

const GROUPS: [&str; 2] = ["ai-platform", "ml-engine"];
/// The commands that take gcloud's flags even without its words.
const OWN_TOO: [&str; 6] = ["jobs", "local", "models", "versions", "operations", "--help"];
const TRACKS: [&str; 2] = ["alpha", "beta"];
/// gcloud's flags for every command that mean nothing here: with a value, and without.
const SETTINGS: [&str; 6] =
    ["--project", "--account", "--configuration", "--verbosity", "--billing-project", "--region"];
const SWITCHES: [&str; 5] =
    ["--quiet", "-q", "--log-http", "--user-output-enabled", "--no-user-output-enabled"];

/// Drops the words that only gcloud needs. Those after `--` are the trainer's.
pub fn own_words(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let all: Vec<OsString> = words.into_iter().collect();
    let (mut rest, mut own, mut format, mut has_group) = (all.iter(), Vec::new(), Vec::new(), false);
    own.extend(rest.next().cloned());
    while let Some(word) = rest.next() {
        let text = word.to_str().unwrap_or_default();
        match text.split_once('=').map_or(text, |(flag, _)| flag) {
            "--" => {
                own.append(&mut format);
                own.extend([word].into_iter().chain(rest.by_ref()).cloned());
            }
            // Here it belongs to the command that it comes before.
            flag @ "--format" if own.len() == 1 => format
                .extend([word].into_iter().chain((flag == text).then(|| rest.next()).flatten()).cloned()),
            flag if SETTINGS.contains(&flag) && flag == text => _ = rest.next(),
            flag if SETTINGS.contains(&flag) || SWITCHES.contains(&flag) => {}
            group if own.len() == 1 && (GROUPS.contains(&group) || TRACKS.contains(&group)) => {
                has_group = true
            }
            _ => own.push(word.clone()),
        }
    }
    own.append(&mut format);
    let is_gclouds = has_group || own.get(1).is_none_or(|command| OWN_TOO.iter().any(|own| command == own));
    if is_gclouds { own } else { all }
}
