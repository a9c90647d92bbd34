//! The web console's page, and the routes that only it needs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use estimo::Error;
use estimo_formats::scalars::Scalars;
use estimo_jobs::log::Reader;
use estimo_jobs::{JobFolder, unique_name, usage};
use estimo_serve::fault::Outcome;
use itertools::Itertools;
use serde_json::json;

use super::{Call, find_job, reply};
use crate::Platform;

const PAGE: &str = include_str!("../../console/page.html");
const STYLE: &str = include_str!("../../console/style.css");
const SCRIPTS: [&str; 8] = [
    include_str!("../../console/dom.js"),
    include_str!("../../console/chart.js"),
    include_str!("../../console/logs.js"),
    include_str!("../../console/trials.js"),
    include_str!("../../console/job.js"),
    include_str!("../../console/jobs.js"),
    include_str!("../../console/models.js"),
    include_str!("../../console/app.js"),
];
const JOBS_IN_PAGE: u32 = 50;
const LINES_IN_PAGE: usize = 500;
const POINTS_IN_CHART: usize = 400;
const MOST_FOLLOWED: usize = 32;

/// The folders whose event files were asked for last, and what has been read of them.
#[derive(Default)]
pub struct Followed(Mutex<Vec<(PathBuf, Arc<Mutex<Scalars>>)>>);

/// It holds no data. Without the token it comes as a refusal, and then asks for the token or uses the one it has kept.
pub fn page(is_authorized: bool) -> Outcome<Response> {
    let nonce = unique_name(16)?;
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
        (header::WWW_AUTHENTICATE, "Bearer"),
    ];
    let page = PAGE
        .replace("NONCE", &nonce)
        .replace("AUTHORIZED", &is_authorized.to_string())
        .replace("/*STYLE*/", STYLE)
        .replace("/*SCRIPT*/", &SCRIPTS.concat());
    Ok((if is_authorized { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, headers, page).into_response())
}

pub fn jobs(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let found = platform.store().search(
        call.value("text"),
        call.value("state"),
        call.value("before").parse().unwrap_or(i64::MAX),
        JOBS_IN_PAGE + 1,
    )?;
    let brief = found.iter().take(JOBS_IN_PAGE as usize).map(|job| {
        let (all, input) = (&job.resource, &job.resource["trainingInput"]);
        let kind = if input.is_null() { "Prediction" } else if input["hyperparameters"].is_null() { "Training" } else { "Tuning" };
        json!({"jobId": all["jobId"], "state": all["state"], "kind": kind, "labels": all["labels"], "createTime": all["createTime"], "startTime": all["startTime"], "endTime": all["endTime"]})
    });
    reply(
        &json!({"jobs": brief.collect_vec(), "older": found.get(JOBS_IN_PAGE as usize).map(|job| job.number + 1)}),
    )
}

fn folder(platform: &Platform, call: &Call) -> Outcome<JobFolder> {
    Ok(platform.job_folder(&find_job(&platform.store(), call.value("job"))?.placement.folder))
}

pub fn logs(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (path, between) = (
        folder(platform, call)?.log(),
        call.value("after").parse().unwrap_or(0)..call.value("before").parse().unwrap_or(u64::MAX),
    );
    let (entries, end) = Reader::open(&path)?
        .last(between, call.value("task"), call.value("text"), LINES_IN_PAGE)
        .map_err(|cause| Error::io("read", &path, cause))?;
    reply(&json!({"isFull": entries.len() == LINES_IN_PAGE, "entries": entries, "end": end}))
}

pub fn usage(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let thinned = |(task, samples): (String, Vec<usage::Sample>)| {
        let peaks = samples
            .chunks(samples.len().div_ceil(POINTS_IN_CHART))
            .filter_map(|some| some.iter().max_by_key(|sample| sample.memory_bytes));
        (task, peaks.cloned().collect_vec())
    };
    reply(&json!(BTreeMap::from_iter(usage::read(&folder(platform, call)?.usage()).into_iter().map(thinned))))
}

pub fn scalars(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let Some(top) = folder(platform, call)?.order()?.results_folder() else { return reply(&json!([])) };
    let scalars = {
        let mut all = platform.followed.0.lock().unwrap_or_else(PoisonError::into_inner);
        let own =
            all.iter().position(|(known, _)| *known == top).map_or_else(Arc::default, |at| all.remove(at).1);
        all.truncate(MOST_FOLLOWED - 1);
        all.insert(0, (top.clone(), Arc::clone(&own)));
        own
    };
    let mut scalars = scalars.lock().unwrap_or_else(PoisonError::into_inner);
    scalars.refresh(&platform.storage, &top)?;
    let shown = scalars.series.iter().map(|((run, tag), series)| {
        let points =
            series.points.iter().rev().step_by(series.points.len().div_ceil(POINTS_IN_CHART).max(1)).rev();
        json!({"run": run, "tag": tag, "points": points.collect_vec()})
    });
    reply(&shown.collect())
}

pub fn example(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (model, version) = (call.value("model"), call.value("version"));
    Platform::ready_version(&platform.store(), model, version)?;
    let instance = platform
        .slots
        .find(model, version)
        .and_then(|slot| platform.bring_up(&slot).as_ref().ok()?.example_instance().cloned());
    reply(&json!({"instances": Vec::from_iter(instance)}))
}
