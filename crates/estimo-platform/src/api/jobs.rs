//! `/jobs`. Every project's name leads to the same jobs.

use std::sync::Arc;

use axum::http::Method;
use axum::response::Response;
use estimo_error::quoted;
use estimo_serve::fault::{Fault, Outcome};
use serde_json::json;

use super::{Call, reply};
use crate::Platform;
use crate::input::plain_labels;
use crate::store::{Job, Store};

const USUAL_PAGE: usize = 20;
const LARGEST_PAGE: usize = 100;

pub fn find(store: &Store, id: &str) -> Outcome<Job> {
    store.find(id)?.ok_or_else(|| Fault::new(404, format!("there is no job {}", quoted(id))))
}

pub fn all(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    match call.method {
        Method::POST => return reply(&platform.submit(&call.json()?)?),
        Method::GET if call.value("filter").is_empty() => {}
        Method::GET => {
            return Err(Fault::bad(
                "the platform does not filter jobs; gcloud and `estimo jobs list` do so themselves",
            ));
        }
        _ => return Err(call.wrong_method()),
    }
    let size = call.page_size(USUAL_PAGE, LARGEST_PAGE) as u32;
    let before =
        Some(call.value("pageToken")).filter(|token| !token.is_empty()).map_or(Ok(i64::MAX), str::parse);
    let mut jobs = platform
        .store()
        .page(before.map_err(|_| Fault::bad("the `pageToken` is not one of this platform's"))?, size + 1)?;
    let (mut page, has_more) = (json!({}), jobs.len() > size as usize);
    jobs.truncate(size as usize);
    if let Some(last) = jobs.last().map(|job| job.number) {
        page["jobs"] = jobs.into_iter().map(|job| job.resource).collect();
        has_more.then(|| page["nextPageToken"] = last.to_string().into());
    }
    reply(&page)
}

pub fn one(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let body = call.json()?;
    let (store, (id, verb)) = (platform.store(), call.with_verb("job"));
    let mut job = find(&store, id)?;
    match (&call.method, verb) {
        (&Method::GET, "") => reply(&job.resource),
        (&Method::POST, "cancel") => platform.cancel(&store, job).and_then(|()| reply(&json!({}))),
        (&Method::PATCH, "")
            if call.value("updateMask").split(',').all(|key| key == "labels" || key == "etag") =>
        {
            job.resource["labels"] = plain_labels(body.get("labels").unwrap_or(&json!({})))?;
            store.update(&job)?;
            reply(&job.resource)
        }
        (&Method::PATCH, "") => {
            Err(Fault::bad("only a job's labels can be changed, with `updateMask=labels`"))
        }
        _ => Err(call.wrong_method()),
    }
}
