//! JSON instances: an object for each row. Values go on as their text, so that large ids stay exact.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use estimo_error::{Error, Result, nearest, quoted};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::cells::{Cells, too_many};
use crate::{Batch, Field, Kind, Rejects, Schema, Slips, Span, Spelling};

const DEEPEST_LIST: usize = 8;

/// An object's members, borrowed from its text.
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Binary {
    b64: String,
}

impl Members<'_> {
    fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| &**name).collect()
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object with a member for each field")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

fn invalid(cause: serde_json::Error) -> Error {
    let text = cause.to_string().replace(" at line 1 column ", " at column ");
    Error::data(format!("this is not a valid instance: {text}"))
}

/// Python writes `NaN` and `Infinity`, which are not JSON. `None` if the text has neither.
pub fn with_plain_numbers(json: &[u8], nan: &'static str) -> Option<Vec<u8>> {
    let words = [("NaN", nan), ("-Infinity", "\"-Infinity\""), ("Infinity", "\"Infinity\"")];
    words.iter().find_map(|(word, _)| memchr::memmem::find(json, word.as_bytes()))?;
    let (mut out, mut rest, mut is_quoted) = (Vec::with_capacity(json.len() + 8), json, false);
    while !rest.is_empty() {
        let (taken, given) =
            match words.iter().find(|(word, _)| !is_quoted && rest.starts_with(word.as_bytes())) {
                Some((word, plain)) => (word.len(), plain.as_bytes()),
                None if rest.len() > 1 && rest[0] == b'\\' => (2, &rest[..2]),
                None => (1, &rest[..1]),
            };
        is_quoted ^= given == b"\"";
        out.extend(given);
        rest = &rest[taken..];
    }
    Some(out).filter(|out| out.len() > json.len())
}

fn mended(instance: &[u8]) -> Cow<'_, [u8]> {
    with_plain_numbers(instance, "null").map_or(instance.into(), Cow::Owned)
}

/// The instances of a request, `{"instances": [...]}`, each on a line of its own.
pub fn request_lines(request: &[u8]) -> Result<Vec<u8>> {
    let shape = "a request is {\"instances\": [...]}; for one instance a line, use --json-instances";
    let wrong = |cause: String| Error::data(format!("this is not a valid request: {cause}")).with_hint(shape);
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(request).map_err(|cause| wrong(cause.to_string()))?;
    let instances = members.get("instances").ok_or_else(|| wrong("it has no `instances`".into()))?;
    let instances: Vec<&RawValue> =
        serde_json::from_str(instances.get()).map_err(|_| wrong("`instances` is not a list".into()))?;
    Ok(as_lines(&instances))
}

/// The objects of a file that is one list, each on a line of its own.
pub fn list_lines(list: &[u8]) -> Result<Vec<u8>> {
    let wrong = |cause| Error::data(format!("this is not a valid list of objects: {cause}"));
    Ok(as_lines(&serde_json::from_slice::<Vec<&RawValue>>(list).map_err(wrong)?))
}

fn as_lines(instances: &[&RawValue]) -> Vec<u8> {
    // A line break in JSON text can only be white space.
    let on_one_line = |byte| if byte == b'\n' || byte == b'\r' { b' ' } else { byte };
    instances.iter().flat_map(|instance| instance.get().bytes().map(on_one_line).chain([b'\n'])).collect()
}

/// The names of these instances' members, each with whether it is ever an object or a list of them.
pub fn member_names<'a>(instances: impl Iterator<Item = &'a [u8]>) -> Vec<(String, bool)> {
    let instances: Vec<_> = instances.map(mended).collect();
    let (mut names, mut places) = (Vec::new(), hashbrown::HashMap::new());
    for (name, value) in instances
        .iter()
        .filter_map(|instance| serde_json::from_slice(instance).ok())
        .flat_map(|Members(all)| all)
    {
        let at = *places.entry(name.clone()).or_insert_with(|| {
            names.push((name.into_owned(), false));
            names.len() - 1
        });
        names[at].1 |= scalars(value, 0, &mut |_| {}).is_err();
    }
    names
}

/// The keys that one of these instances has beside a field that they nearly spell.
pub fn companions<'a>(instances: impl Iterator<Item = &'a [u8]>, schema: &Schema) -> Vec<String> {
    let mut slips = Slips::of_schema(schema);
    let mut found = std::collections::BTreeSet::new();
    for instance in instances {
        if let Ok(members) = serde_json::from_slice::<Members>(&mended(instance)) {
            found.extend(slips.companions(&members.keys()));
        }
    }
    found.into_iter().collect()
}

/// Instances that came by a call, which messages number from `first`.
pub fn parse_instances(
    instances: &[&[u8]],
    first: u64,
    schema: &Schema,
    spelling: Spelling,
) -> (Batch, Rejects) {
    let mut rejects =
        Rejects::new("the request".into(), "instance", (first..).take(instances.len()).collect());
    (parse(instances, &schema.fields, schema, spelling, &mut rejects), rejects)
}

/// `fields` are those of the `schema`, as these instances spell them.
pub fn parse(
    instances: &[&[u8]],
    fields: &[Field],
    schema: &Schema,
    spelling: Spelling,
    rejects: &mut Rejects,
) -> Batch {
    let mut text = Vec::with_capacity(instances.iter().map(|instance| instance.len()).sum::<usize>() / 2);
    let start = |field: &Field| Cells {
        spans: Vec::with_capacity(instances.len()),
        offsets: field.split.as_ref().map(|_| vec![0]),
    };
    let mut columns: Vec<Cells> = fields.iter().map(start).collect();
    let mut slips = None;
    for (row, instance) in instances.iter().enumerate() {
        let plain;
        // Checking the whole text once is quicker than checking each name and value.
        let members = match str::from_utf8(instance).map(serde_json::from_str) {
            Ok(Ok(members)) => Ok(members),
            _ => {
                plain = mended(instance);
                serde_json::from_slice(&plain)
            }
        };
        let members = members.unwrap_or_else(|cause| {
            rejects.reject(row, None, invalid(cause));
            Members(Vec::new())
        });
        let mut takes_default = false;
        for (field, cells) in fields.iter().zip(&mut columns) {
            match push_member(&members, field, &mut text, &mut cells.spans) {
                Ok(is_present) => takes_default |= !is_present,
                Err(cause) => rejects.reject(row, Some(&field.name), cause),
            }
            match &mut cells.offsets {
                Some(offsets) => offsets.push(cells.spans.len() as u32),
                None => cells.spans.resize(row + 1, Span::default()),
            }
        }
        let is_unread = |name: &str| fields.iter().all(|field| field.name != name);
        if takes_default
            && (slips.is_some() || members.0.iter().any(|(name, _)| is_unread(name)))
            && let Some(slip) = slips.get_or_insert_with(|| Slips::of_schema(schema)).find(&members.keys())
        {
            rejects.reject(row, Some(&slip.field), slip.error());
        }
    }
    let typed = columns.into_iter().zip(fields);
    let columns = typed
        .map(|(cells, field)| cells.into_column(&text, field, spelling.for_programs(), rejects))
        .collect();
    Batch { rows: instances.len(), text, columns }
}

/// Returns whether the instance has the field.
fn push_member(members: &Members, field: &Field, text: &mut Vec<u8>, spans: &mut Vec<Span>) -> Result<bool> {
    let find =
        |same: fn(&str, &str) -> bool| members.0.iter().rev().find(|(name, _)| same(name, &field.name));
    let Some((_, value)) =
        find(|a, b| a == b).or_else(|| find(|a, b| a.trim().eq_ignore_ascii_case(b.trim())))
    else {
        if field.has_default {
            return Ok(false);
        }
        let hint = match nearest(&field.name, members.0.iter().map(|(name, _)| &**name)) {
            Some(name) => format!("the instance has {}; for a missing value, give null", quoted(name)),
            None if members.0.iter().any(|(name, _)| &**name == "instances") => {
                "this is a whole request; give it as --json-request, or put one instance on each line"
                    .to_owned()
            }
            None => "every field must be there; for a missing value, give null".to_owned(),
        };
        return Err(Error::data("the instance does not have this field").with_hint(hint));
    };
    let before = spans.len();
    let mut push = |value: &str| {
        spans.push(Span::new(text.len()..text.len() + value.len()));
        text.extend(value.as_bytes());
    };
    match field.kind {
        Kind::Key => push(value.get()),
        _ => scalars(value, 0, &mut push)?,
    }
    match spans.len() - before {
        2.. if field.split.is_none() && field.kind == Kind::Any => {
            let joined = spans.drain(before..).map(|span| span.of(text)).collect::<Vec<_>>().join(&b"||"[..]);
            spans.push(Span::new(text.len()..text.len() + joined.len()));
            text.extend(joined);
            Ok(true)
        }
        found @ 2.. if field.split.is_none() => Err(too_many(found)),
        _ => Ok(true),
    }
}

/// Calls `push` with the text of each scalar in a value, through any lists.
fn scalars(value: &RawValue, depth: usize, push: &mut impl FnMut(&str)) -> Result<()> {
    match value.get().as_bytes().first() {
        Some(b'"') if !value.get().contains('\\') => push(&value.get()[1..value.get().len() - 1]),
        Some(b'"') => push(&serde_json::from_str::<Text>(value.get()).map_err(invalid)?.0),
        Some(b'[') if depth < DEEPEST_LIST => {
            for item in serde_json::from_str::<Vec<&RawValue>>(value.get()).map_err(invalid)? {
                scalars(item, depth + 1, push)?;
            }
        }
        Some(b'[') => return Err(Error::data(format!("its lists nest more than {DEEPEST_LIST} deep"))),
        Some(b'{') => {
            let Binary { b64 } = serde_json::from_str(value.get())
                .map_err(|_| Error::data("it is an object, not a string, a number or a list"))?;
            let text = STANDARD.decode(b64).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            push(&text.ok_or_else(|| Error::data("its `b64` is not UTF-8 text in base64"))?);
        }
        Some(b'n') => push(""),
        _ => push(value.get()),
    }
    Ok(())
}
