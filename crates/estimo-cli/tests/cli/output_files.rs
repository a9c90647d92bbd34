//! The file that `predict --output` writes, and text on its way to a terminal.

use std::fs::File;

use crate::serving::trained;
use crate::world::{Ran, World};

const PREDICT: &str = "predict job --input-files train.csv";

#[test]
fn a_suffix_gives_its_format_or_is_refused() {
    let world = trained();
    let lines = world.run(PREDICT).done().out;
    let table = world.run(&format!("{PREDICT} --output-format csv")).done().out;
    for (name, expected) in [("a.CSV", &table), ("a.tsv", &table.replace(',', "\t")), ("a.txt", &lines)] {
        world.run(&format!("{PREDICT} --output {name}")).done();
        assert!(world.read(name) == *expected, "{name}");
    }
    world.run(&format!("{PREDICT} --output a.csv.gz")).done();
    let unpacked = flate2::read::GzDecoder::new(File::open(world.path("a.csv.gz")).unwrap());
    assert!(std::io::read_to_string(unpacked).unwrap() == table);
    for (name, suffix) in [("a.xlsx", "`.xlsx`"), ("a.parquet.gz", "`.parquet`"), ("a.csv.zip", "`.zip`")] {
        world.run(&format!("{PREDICT} --output {name}")).refused(&[suffix]);
        assert!(!world.path(name).exists());
    }
}

#[test]
fn an_output_replaces_neither_an_input_nor_a_model() {
    let world = trained();
    let export = world.run("export job --output base").done().out;
    std::fs::hard_link(world.path("train.csv"), world.path("link.csv")).unwrap();
    let before = world.snapshot(".");
    world.run(&format!("{PREDICT} --output link.csv")).refused(&["one of the input files"]);
    let mut piped = world.command("predict job --input-files - --output train.csv");
    Ran::of(piped.stdin(File::open(world.path("train.csv")).unwrap())).refused(&["one of the input files"]);
    let index = format!("{}/variables/variables.index", export.trim());
    for name in ["job/checkpoint", "job/spec.yaml", "job/model.ckpt-20.index", &index] {
        world.run(&format!("{PREDICT} --output {name}")).refused(&["one of a model's files"]);
    }
    assert!(world.snapshot(".") == before);
    for _ in 0..2 {
        world.run(&format!("{PREDICT} --output job/scores")).done();
    }
}

#[test]
fn nothing_from_a_file_or_a_path_acts_on_the_terminal() {
    let mut rows = String::from("na\x1b[2Jme,x,y\n");
    for row in 0..40 {
        rows += &format!("{},{row},{}\n", ["a\u{9b}31m\x7f", "b\x1b]0;\x07"][row % 2], row % 2);
    }
    let world = World::new(&[("train.csv", &rows)]);
    world.write("spec.yaml", world.run("init train.csv --label y").done().out);
    world.write("bad\x1b.csv", rows + "a,\x1b[1m,1\n");
    for line in [
        "init train.csv --label y",
        "train spec.yaml --job-dir j\x1bob",
        "inspect j\x1bob",
        "inspect j\x1bob --json",
        "inspect j\x1bob --rows 50 --input-files bad\x1b.csv",
        "evaluate j\x1bob --eval-files train.csv --by na\x1b[2Jme",
        "evaluate j\x1bob --eval-files bad\x1b.csv",
        "export j\x1bob",
    ] {
        let ran = world.run(line);
        let shown = ran.out + &ran.log;
        assert!(
            !shown.is_empty() && shown.chars().all(|letter| letter == '\n' || !letter.is_control()),
            "{shown:?}"
        );
    }
}
