//! Regular expressions, which models write in RE2's syntax.

use std::borrow::Cow;
use std::fmt::Write;

use estimo_error::{Result, quoted};
use regex::bytes::{Regex, RegexBuilder};

use super::strings::{Budget, try_map};
use super::unary::map;
use super::{Args, Kernel, Op, Site, one, op};
use crate::Text;

/// The same pattern for the regex crate, in which `\w` and its kin cover all of Unicode, and more signs are special.
fn translated(pattern: &str) -> String {
    let (mut out, mut rest, mut class_start) = (String::new(), pattern, None);
    let literal =
        |out: &mut String, letter: char| write!(out, "\\x{{{:x}}}", letter as u32).unwrap_or_default();
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        match (letter, rest.chars().next(), class_start) {
            ('\\', Some(next), _) => {
                rest = &rest[next.len_utf8()..];
                let negation = if next.is_ascii_uppercase() { "^" } else { "" };
                match next {
                    'd' | 'D' => out += &format!("[{negation}0-9]"),
                    'w' | 'W' => out += &format!("[{negation}0-9A-Za-z_]"),
                    's' | 'S' => out += &format!("[{negation}\\t\\n\\f\\r ]"),
                    'b' | 'B' => out += &format!("(?-u:\\{next})"),
                    'Q' => {
                        let text;
                        (text, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                        text.chars().for_each(|letter| literal(&mut out, letter));
                    }
                    'p' | 'P' | 'x' if rest.starts_with('{') => {
                        let name;
                        (name, rest) = rest.split_once('}').unwrap_or((rest, ""));
                        out += &format!("\\{next}{name}}}");
                    }
                    _ if next.is_ascii_alphanumeric() => out.extend(['\\', next]),
                    _ => literal(&mut out, next),
                }
            }
            ('[', _, None) => {
                out.push('[');
                out.extend(rest.starts_with('^').then_some('^'));
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class_start = Some(out.len());
            }
            ('[', Some(':'), Some(_)) if rest.contains(":]") => {
                let name;
                (name, rest) = rest.split_once(":]").unwrap_or_default();
                out += &format!("[{name}:]");
            }
            (']', _, Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~', _, Some(_)) | ('-', Some('-'), Some(_)) => literal(&mut out, letter),
            ('{', next, None) if !next.is_some_and(|next| next.is_ascii_digit()) => literal(&mut out, letter),
            _ => out.push(letter),
        }
    }
    out
}

fn compile(pattern: &[u8], is_whole: bool) -> Result<Regex> {
    let own = translated(&String::from_utf8_lossy(pattern));
    match RegexBuilder::new(&if is_whole { format!("\\A(?:{own})\\z") } else { own }).octal(true).build() {
        Ok(regex) => Ok(regex),
        Err(_) => bail!("{} is no regular expression that estimo can read", quoted(pattern)),
    }
}

/// The pattern of an attribute or a constant is compiled once.
struct Pattern {
    fixed: Option<Regex>,
    is_whole: bool,
}

impl Pattern {
    fn new(site: &Site, is_whole: bool) -> Result<Self> {
        let text = match site.constant_input(1) {
            _ if site.op.starts_with("Static") => Some(site.get::<Text>("pattern")?),
            constant => constant.map(|pattern| pattern.only().cloned()).transpose()?,
        };
        Ok(Self { fixed: text.map(|text| compile(&text, is_whole)).transpose()?, is_whole })
    }

    fn regex(&self, a: &Args) -> Result<Cow<'_, Regex>> {
        self.fixed.as_ref().map_or_else(
            || compile(a[1].only::<Text>()?, self.is_whole).map(Cow::Owned),
            |regex| Ok(Cow::Borrowed(regex)),
        )
    }
}

fn full_match(site: &Site) -> Result<Kernel> {
    let pattern = Pattern::new(site, true)?;
    one(move |a| pattern.regex(a).and_then(|regex| map(&a[0], |text: &Text| regex.is_match(text))))
}

fn replace(site: &Site) -> Result<Kernel> {
    let (pattern, fixed) = (Pattern::new(site, false)?, site.or("rewrite", Text::default())?);
    let most = if site.or("replace_global", true)? { usize::MAX } else { 1 };
    one(move |a| {
        let (regex, rewrite, mut budget) =
            (pattern.regex(a)?, a.get(2).map_or(Ok(&fixed), |rewrite| rewrite.only())?, Budget::default());
        let (mut out, has_groups) = (Vec::new(), rewrite.contains(&b'\\'));
        try_map(&a[0], |text| {
            let mut done = 0;
            out.clear();
            for found in regex.find_iter(text).take(most) {
                // RE2 steps over whole characters.
                if found.is_empty() && text.get(found.start()).is_some_and(|byte| byte & 0xc0 == 0x80) {
                    continue;
                }
                let groups = has_groups.then(|| regex.captures_at(text, found.start())).flatten();
                out.extend_from_slice(&text[std::mem::replace(&mut done, found.end())..found.start()]);
                let mut rest = &rewrite[..];
                while !rest.is_empty() {
                    let piece;
                    (piece, rest) = match rest {
                        [b'\\', digit @ b'0'..=b'9', after @ ..] => (
                            groups
                                .as_ref()
                                .and_then(|groups| groups.get(usize::from(digit - b'0')))
                                .map_or(&[][..], |group| group.as_bytes()),
                            after,
                        ),
                        [b'\\', b'\\', after @ ..] => (&rest[..1], after),
                        _ => rest.split_at(1),
                    };
                    budget.spend(piece.len().max(1))?;
                    out.extend_from_slice(piece);
                }
            }
            out.extend_from_slice(&text[done..]);
            budget.spend(text.len()).map(|()| Text::new(&out))
        })
    })
}

pub const OPS: &[Op] = &[
    op("StaticRegexFullMatch", 1, full_match),
    op("RegexFullMatch", 2, full_match),
    op("StaticRegexReplace", 1, replace),
    op("RegexReplace", 3, replace),
];
