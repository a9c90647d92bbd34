//! Writing objects. Each appears whole or not at all.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use estimo::Error;
use estimo_jobs::unique_name;
use estimo_serve::fault::{Fault, Outcome};
use memchr::memmem;
use serde_json::{Value, json};

use super::{Call, cut_short, reply};
use crate::Platform;

/// gcloud sends a larger file in pieces.
const LARGEST_MULTIPART: usize = 64 << 20;
const UPLOADS: &str = "uploads";
/// An upload that nobody has added to for so long is dropped.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

/// Writers of one object would share a partial file, so each goes through a file of its own first.
fn store(platform: &Platform, bucket: &str, name: &str, mut source: impl Read) -> Outcome<()> {
    let (path, folder) = (platform.place_for(bucket, name)?, platform.folder.join(UPLOADS));
    let made = std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder));
    let mut file = made.map_err(|cause| Error::io("write in", &folder, cause))?;
    std::io::copy(&mut source, &mut file).map_err(cut_short)?;
    publish(platform, file.path(), &path)
}

fn described(platform: &Platform, call: &Call, bucket: &str, name: &str) -> Outcome<Response> {
    reply(&platform.describe_object(call, bucket, name)?)
}

fn publish(platform: &Platform, file: &std::path::Path, path: &std::path::Path) -> Outcome<()> {
    let moved = || {
        File::open(file)?.sync_all()?;
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::fs::rename(file, path)
    };
    // The bucket may be on another disk, or in a real store.
    if estimo_error::is_url(path) || moved().is_err() {
        platform.storage.copy(file, path)?;
    }
    Ok(())
}

/// The object's description and its bytes. gcloud puts the boundary in single quotes, and ends lines with a bare LF.
fn parts<'a>(content_type: &str, body: &'a [u8]) -> Option<(Value, &'a [u8])> {
    let boundary = format!(
        "--{}",
        content_type.split_once("boundary=")?.1.split(';').next()?.trim().trim_matches(['"', '\''])
    );
    let after = |bytes: &'a [u8], mark: &[u8]| memmem::find(bytes, mark).map(|at| &bytes[at + mark.len()..]);
    let first = after(body, boundary.as_bytes())?;
    let newline = if first.starts_with(b"\r\n") { "\r\n" } else { "\n" };
    let (blank, between) = (newline.repeat(2), format!("{newline}{boundary}"));
    let description = after(first, blank.as_bytes())?;
    let (description, second) = description.split_at(memmem::find(description, between.as_bytes())?);
    let content = after(second, blank.as_bytes())?;
    Some((serde_json::from_slice(description).ok()?, &content[..memmem::rfind(content, between.as_bytes())?]))
}

fn name_in(call: &Call, description: &Value) -> String {
    Some(call.value("name"))
        .filter(|name| !name.is_empty())
        .or(description["name"].as_str())
        .unwrap_or_default()
        .to_owned()
}

fn begin(platform: &Platform, call: &mut Call) -> Outcome<Response> {
    let (description, folder, id) = (call.json()?, platform.folder.join(UPLOADS), unique_name(16)?);
    let (bucket, name) = (call.value("bucket"), name_in(call, &description));
    platform.place_for(bucket, &name)?;
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry
            .metadata()
            .and_then(|about| about.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED))
        {
            platform.storage.remove(&entry.path())?;
        }
    }
    platform.storage.put_bytes(&folder.join(&id), b"")?;
    platform
        .storage
        .put_bytes(&folder.join(format!("{id}.json")), json!([bucket, name]).to_string().as_bytes())?;
    let location = format!(
        "http://{}/upload/storage/v1/b/{bucket}/o?uploadType=resumable&upload_id={id}",
        call.header("host")
    );
    Ok(([(header::LOCATION, location)], reply(&json!({}))?).into_response())
}

/// `Content-Range` is `bytes FIRST-LAST/ALL`, in which either side of the slash may be `*`.
fn resume(platform: &Platform, call: &mut Call) -> Outcome<Response> {
    let id = Some(call.value("upload_id"))
        .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .unwrap_or_default();
    let (path, unknown) =
        (platform.folder.join(UPLOADS).join(id), || Fault::new(404, "there is no such upload"));
    let stored = std::fs::read(path.with_extension("json")).map_err(|_| unknown())?;
    let (bucket, name): (String, String) = serde_json::from_slice(&stored).map_err(|_| unknown())?;
    let (piece, all) =
        call.header("content-range").trim_start_matches("bytes ").split_once('/').unwrap_or(("0", ""));
    let (first, is_whole, all) = (
        piece.split('-').next().and_then(|first| first.parse::<u64>().ok()),
        all.is_empty(),
        all.parse::<u64>().ok(),
    );

    let mut file = File::options().write(true).open(&path).map_err(|_| unknown())?;
    let unwritable = |cause| Error::io("write", &path, cause);
    let length = |file: &File| file.metadata().map(|about| about.len()).map_err(unwritable);
    if let Some(first) = first {
        if first > length(&file)? {
            return Err(Fault::bad(format!("the upload has only {} bytes so far", length(&file)?)));
        }
        file.seek(SeekFrom::Start(first)).map_err(unwritable)?;
        std::io::copy(&mut call.body, &mut file).map_err(cut_short)?;
    }
    let length = length(&file)?;
    if !is_whole && all != Some(length) {
        let range = length.checked_sub(1).map(|last| [(header::RANGE, format!("bytes=0-{last}"))]);
        return Ok((StatusCode::PERMANENT_REDIRECT, range, ()).into_response());
    }
    publish(platform, &path, &platform.place_for(&bucket, &name)?)?;
    [path.with_extension("json"), path.clone()]
        .iter()
        .try_for_each(|spent| platform.storage.remove(spent))?;
    described(platform, call, &bucket, &name)
}

pub fn upload(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (bucket, kind) = (call.value("bucket").to_owned(), call.value("uploadType").to_owned());
    match (&call.method, &*kind) {
        (&Method::PUT | &Method::POST, _) if !call.value("upload_id").is_empty() => resume(platform, call),
        (&Method::POST, "resumable") => begin(platform, call),
        (&Method::POST, "media") => {
            let name = name_in(call, &Value::Null);
            store(platform, &bucket, &name, &mut call.body)
                .and_then(|()| described(platform, call, &bucket, &name))
        }
        (&Method::POST, "multipart") => {
            let body = call.bytes(LARGEST_MULTIPART)?;
            let (description, content) = parts(call.header("content-type"), &body).ok_or_else(|| {
                Fault::bad("the body is not a description and an object, as multipart/related")
            })?;
            let name = name_in(call, &description);
            store(platform, &bucket, &name, content).and_then(|()| described(platform, call, &bucket, &name))
        }
        (&Method::POST, _) => Err(Fault::bad("the `uploadType` must be `media`, `multipart` or `resumable`")),
        _ => Err(call.wrong_method()),
    }
}

/// gcloud uploads a large file as several objects, and joins them.
pub fn compose(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (request, bucket) = (call.json()?, call.value("bucket"));
    let sources = request["sourceObjects"].as_array().filter(|sources| (1..=32).contains(&sources.len()));
    let mut joined: Box<dyn Read> = Box::new(std::io::empty());
    for source in sources.ok_or_else(|| Fault::bad("`sourceObjects` must list 1 to 32 objects"))? {
        joined = Box::new(
            joined.chain(platform.open_object(bucket, source["name"].as_str().unwrap_or_default())?.1),
        );
    }
    store(platform, bucket, call.value("name"), joined)
        .and_then(|()| described(platform, call, bucket, call.value("name")))
}
