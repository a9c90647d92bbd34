//! Accepting a job: all that can be checked is, and its files are copied, before it is stored.

use std::path::{Path, PathBuf};

use estimo::{Error, Result};
use estimo_error::{human_bytes, is_url, quoted};
use estimo_jobs::log::{SERVICE, Writer};
use estimo_jobs::{
    JobFolder, Order, Policy, Program, Replica, State, archives, choose_runtime, copy, now, split_url,
    unique_name,
};
use estimo_serve::fault::{Fault, Outcome};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::Platform;
use crate::input::{in_snake_case, plain_job, seconds};
use crate::machines::{Wish, wishes};
use crate::settings::TooLarge;
use crate::store::{Job, Placement};

const MOST_PACKAGES: usize = 100;
const MOST_UNFINISHED: usize = 1000;
const WEEK: f64 = 604_800.0;

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| Some(item.as_str()?.to_owned())).collect()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

fn taken(id: &str) -> Fault {
    Fault::new(409, format!("a job named {} exists already; every job needs a new name", quoted(id)))
}

impl Platform {
    /// A path must mean the same to the platform as to whoever wrote it.
    fn place(&self, key: &str, place: &str) -> Result<PathBuf> {
        if !Path::new(place).is_absolute() && !is_url(Path::new(place)) {
            return Err(Error::spec(format!("`{key}` is the relative path {}", quoted(place)))
                .with_hint("give a gs:// path, or a whole path on the platform's machine"));
        }
        self.settings.buckets.resolve(place)
    }

    /// So that later changes to the file do not change the job.
    fn snapshot(&self, key: &str, place: &str, folder: &Path) -> Result<PathBuf> {
        let from = self.place(key, place)?;
        if !self.storage.is_file(&from)? || !is_url(&from) && !from.is_file() {
            return Err(Error::spec(format!("`{key}` names {}, which is no file", quoted(place))));
        }
        let to = folder.join(from.file_name().unwrap_or_default());
        copy(&self.storage, &from, &to).map(|()| to)
    }

    fn program(&self, input: &Value, folder: &JobFolder) -> Result<Program> {
        let (module, packages, inputs) =
            (input["pythonModule"].as_str(), texts(&input["packageUris"]), folder.0.join("input"));
        // gcloud has no flag for a spec, but stages any file as a package.
        let staged = packages.first().filter(|name| {
            module == Some("estimo") && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
        });
        if let Some(place) = input["spec"].as_str().or(staged.map(String::as_str)) {
            let file = self.snapshot("spec", place, &inputs)?;
            estimo::Spec::from_file(&file)
                .map_err(|cause| Error::spec(cause.message().replace(&*file.to_string_lossy(), place)))?;
            if input["jobDir"].is_null() {
                return Err(
                    Error::spec("a spec's job needs a folder for its results").with_hint("give --job-dir")
                );
            }
            let folder = input["specFolder"]
                .as_str()
                .unwrap_or(place.rsplit_once('/').map_or("", |(folder, _)| folder))
                .to_owned();
            return Ok(Program::Spec { file, folder });
        }
        let Some(module) = module.filter(|_| (1..=MOST_PACKAGES).contains(&packages.len())) else {
            return Err(Error::spec(format!(
                "a job needs a `spec`, or a `pythonModule` and 1 to {MOST_PACKAGES} `packageUris`"
            ))
            .with_hint("give --spec, or --package-path and --module-name"));
        };
        if !module.split('.').all(|part| is_identifier(&part.replace('-', "_"))) || module.starts_with('-') {
            return Err(Error::spec(format!(
                "{} is not a module's name, such as `trainer.task`",
                quoted(module)
            )));
        }
        let runtime = choose_runtime(
            input["runtimeVersion"].as_str(),
            input["pythonVersion"].as_str(),
            &self.settings.runtimes,
            &self.settings.runtime_cache,
        )?;
        let copies = packages
            .iter()
            .enumerate()
            .map(|(at, place)| self.snapshot("packageUris", place, &inputs.join(at.to_string())));
        let archives: Vec<_> = copies.try_collect()?;
        archives::check_module(
            module,
            &archives
                .iter()
                .map(|archive| archives::members(archive))
                .flatten_ok()
                .collect::<Result<Vec<_>>>()?,
        )?;
        Ok(Program::Packages { module: module.to_owned(), archives, runtime })
    }

    /// A job gets no more than the machine has. Returns a warning if that is less than it asks for.
    fn fit(&self, wishes: &[Wish]) -> Result<(Placement, Option<String>)> {
        let (has, gpus) = (self.settings.capacity, self.settings.gpus.len());
        let (cores, memory_bytes, gpu_count) = wishes.iter().fold((0.0, 0, 0), |sum, wish| {
            (sum.0 + wish.cores, sum.1 + wish.memory_bytes, sum.2 + wish.gpus)
        });
        let lacks = [
            (cores > has.cores).then(|| format!("{cores} cores, of {}", has.cores)),
            (memory_bytes > has.memory_bytes).then(|| {
                format!(
                    "{} of memory, of {}",
                    human_bytes(memory_bytes.into()),
                    human_bytes(has.memory_bytes.into())
                )
            }),
            (gpu_count > gpus).then(|| format!("{gpu_count} GPUs, of {gpus}")),
        ];
        let lack = Some(lacks.iter().flatten().join("; "))
            .filter(|lack| !lack.is_empty())
            .map(|lack| format!("the job asks for more than this machine has ({lack})"));
        if let Some(lack) = lack.as_ref().filter(|_| self.settings.too_large == TooLarge::Refuse) {
            return Err(Error::spec(lack)
                .with_hint("ask for less, or set `too_large: share` in the platform's settings"));
        }
        let instead = if gpus == 0 && gpu_count > 0 { ", with CPUs in place of GPUs" } else { "" };
        let placement = Placement {
            cores: f64::min(cores, has.cores),
            memory_bytes: memory_bytes.min(has.memory_bytes),
            gpu_count: gpu_count.min(gpus),
            ..Placement::default()
        };
        Ok((placement, lack.map(|lack| format!("{lack}, so its replicas share what there is{instead}"))))
    }

    fn order(&self, id: &str, input: &Value, name: &str) -> Result<(Order, Placement)> {
        let (mut wishes, mut warnings) = (wishes(input)?, Vec::new());
        if !input["hyperparameters"].is_null() {
            return Err(Error::spec("this platform cannot tune hyperparameters")
                .with_hint("remove `hyperparameters`, and submit a job for each setting"));
        }
        let (job_dir, args) = (input["jobDir"].as_str().map(String::from), texts(&input["args"]));
        job_dir.iter().try_for_each(|place| self.place("jobDir", place).map(drop))?;
        let program = self.program(input, &self.job_folder(name))?;
        if matches!(program, Program::Spec { .. }) && wishes.len() > 1 {
            warnings.push(format!(
                "a spec trains in one process, so only the first of the job's {} replicas runs",
                wishes.len()
            ));
            wishes.truncate(1);
        }
        let ((placement, lack), scheduling) = (self.fit(&wishes)?, &input["scheduling"]);
        let replica = |wish: &Wish| Replica {
            role: wish.role,
            index: wish.index,
            memory_bytes: wish.memory_bytes.min(placement.memory_bytes),
            gpus: wish.gpus.min(placement.gpu_count),
        };
        let max_running_seconds = Some(seconds(&scheduling["maxRunningTime"]).unwrap_or(WEEK));
        let mut order = Order {
            id: id.to_owned(),
            marker: name.to_owned(),
            program,
            args,
            job_dir,
            replicas: wishes.iter().map(replica).collect(),
            uses_chief: input["useChiefInTfConfig"] == true,
            start_port: None,
            description: in_snake_case(input),
            submitted_from: input["submittedFrom"].as_str().map(Into::into),
            buckets: self.settings.buckets.clone(),
            policy: Policy {
                max_running_seconds,
                memory_bytes: placement.memory_bytes,
                ..self.settings.policy.clone()
            },
            warnings: warnings.into_iter().chain(lack).collect(),
        };
        if matches!(&order.program, Program::Packages { runtime, .. } if runtime.tensorflow() == Some(2))
            && order.is_distributed_without_evaluator()
        {
            order.warnings.push(Order::NO_EVALUATOR.to_owned());
        }
        let waits_until = seconds(&scheduling["maxWaitTime"])
            .map(|time| format!("{:.9}", jiff::Timestamp::now() + std::time::Duration::from_secs_f64(time)));
        Ok((
            order,
            Placement {
                folder: name.to_owned(),
                priority: scheduling["priority"].as_i64().unwrap_or(0),
                waits_until,
                ..placement
            },
        ))
    }

    fn accept(&self, id: &str, mut resource: Value, name: &str) -> Outcome<Value> {
        let ((order, placement), folder) =
            (self.order(id, &resource["trainingInput"], name)?, self.job_folder(name));
        // A trainer may write to a bucket that nothing has been put in.
        for (bucket, _) in
            order.args.iter().chain(&order.job_dir).filter_map(|word| split_url(&word[word.find("gs://")?..]))
        {
            self.settings
                .buckets
                .path(bucket, "")
                .ok()
                .filter(|root| !is_url(root))
                .into_iter()
                .for_each(|root| drop(std::fs::create_dir_all(root)));
        }
        folder.write_order(&order)?;
        let mut log = Writer::open(&folder.log())?;
        log.add(SERVICE, "INFO", &format!("Job {id} is queued."));
        order.warnings.iter().for_each(|warning| log.add(SERVICE, "WARNING", warning));
        (resource["state"], resource["createTime"]) = (json!(State::Queued), now().into());
        if !order.warnings.is_empty() {
            resource["warnings"] = json!(order.warnings);
        }
        let job = Job { number: 0, resource, placement };
        if !self.store().add(&job)? {
            return Err(taken(id));
        }
        self.news.notify_all();
        Ok(job.resource)
    }

    pub fn submit(&self, job: &Value) -> Outcome<Value> {
        let resource = plain_job(job)?;
        let id = resource["jobId"].as_str().unwrap_or_default().to_owned();
        if !id.starts_with(|first: char| first.is_ascii_alphabetic())
            || !id.is_ascii()
            || !is_identifier(&id)
            || id.len() > 128
        {
            return Err(Fault::bad(format!(
                "a job cannot be called {}: a name starts with a letter, and has at most 128 letters, digits and `_`",
                quoted(&id)
            )));
        } else if self.store().find(&id)?.is_some() {
            return Err(taken(&id));
        } else if resource["trainingInput"].is_null() {
            return Err(Fault::bad(
                "this platform runs only training jobs; for batch prediction, use `estimo predict`",
            ));
        } else if self.store().unfinished()?.len() >= MOST_UNFINISHED {
            return Err(Fault::new(429, format!("{MOST_UNFINISHED} jobs are waiting, which is the limit")));
        }
        let name = format!("{id}-{}", unique_name(6)?);
        self.accept(&id, resource, &name)
            .inspect_err(|_| drop(self.storage.remove(&self.job_folder(&name).0)))
    }
}
