//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};

/// Train, evaluate and predict with Estimator's linear, DNN and wide & deep models.
#[derive(Parser)]
#[command(name = "estimo", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a spec's model in a job folder, or resume it
    Train(Train),
    /// Measure a trained model on labelled rows
    Evaluate(Evaluate),
    /// Print a line of JSON for each input row
    Predict(Predict),
    /// Describe a job folder, a checkpoint or a spec
    Inspect(Inspect),
}

#[derive(Args)]
pub struct Train {
    /// The spec, a YAML file
    pub spec: PathBuf,
    /// The folder for checkpoints and events
    #[arg(long, value_name = "DIR", visible_alias = "model-dir")]
    pub job_dir: PathBuf,
    /// Files, folders or patterns to train on [default: the spec's]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub train_files: Vec<PathBuf>,
    /// Files, folders or patterns to evaluate on [default: the spec's]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub eval_files: Vec<PathBuf>,
    /// Passes over the data, in all
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), alias = "num-epochs")]
    pub epochs: Option<u64>,
    /// Steps, in all
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), conflicts_with = "epochs")]
    pub train_steps: Option<u64>,
    /// Rows in a step
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub batch_size: Option<u64>,
    /// The seed for first weights, shuffling and dropout
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Start from a checkpoint of estimo's or TensorFlow's: its prefix, or a folder that holds one
    #[arg(long, value_name = "CHECKPOINT")]
    pub warm_start_from: Option<PathBuf>,
    /// Go on from where the model stands, with new files
    #[arg(long = "continue")]
    pub continues: bool,
    #[command(flatten)]
    pub common: Common,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Common {
    /// Change a key of the spec, as in --set train.shuffle=false
    #[arg(long = "set", value_name = "KEY.PATH=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it must be a key, `=` and a value")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

#[derive(Args)]
pub struct Evaluate {
    /// A job folder, or one of its checkpoints
    pub model: PathBuf,
    /// Files, folders or patterns with labelled rows
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    pub eval_files: Vec<PathBuf>,
    /// Stop after this many batches [default: every row]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
    #[command(flatten)]
    pub common: Common,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Predict {
    /// A job folder, or one of its checkpoints
    pub model: PathBuf,
    #[command(flatten)]
    pub input: PredictInput,
    /// Fields to copy from each row to its answer
    #[arg(long, value_name = "FIELD", num_args = 1..)]
    pub keys: Vec<String>,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct PredictInput {
    /// Files like those of training; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub input_files: Vec<PathBuf>,
    /// A JSON object on each line
    #[arg(long, value_name = "FILE")]
    pub json_instances: Option<PathBuf>,
    /// Rows without a header, with the training files' fields
    #[arg(long, value_name = "FILE")]
    pub text_instances: Option<PathBuf>,
    /// {"instances": [...]}
    #[arg(long, value_name = "FILE")]
    pub json_request: Option<PathBuf>,
}

#[derive(Args)]
pub struct Inspect {
    /// A job folder, a checkpoint or a spec
    pub path: PathBuf,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}
