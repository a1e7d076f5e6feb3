//! The `thinrank` command, run as a user runs it.

mod completion;
mod dialects;
mod evaluation;
mod input_protection;
mod invalid_input;
mod logger_files;
mod online;
mod outputs;
mod prediction;
mod sizes;
mod smoothing;
mod sparse_svd;
mod time_series;
mod tracking;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use thinrank::Random;

/// A temporary directory to run the command in.
struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    fn read_text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read_text(name)).unwrap()
    }

    fn list_files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_thinrank"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    fn run(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// The standard error of a run that must succeed.
    #[track_caller]
    fn run_for_log(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {log}");
        log
    }

    /// The line numbers of the note of this kind in the report `r.json`; empty if there is none.
    fn find_note_lines(&self, kind: &str) -> Vec<u64> {
        let report = self.read_json("r.json");
        let notes =
            report["input_notes"].as_array().unwrap().iter().filter(|note| note["kind"] == kind);
        notes
            .flat_map(|note| note["lines"].as_array().unwrap())
            .map(|line| line.as_u64().unwrap())
            .collect()
    }

    /// Checks that a run fails with a message that holds every one of `fragments`.
    #[track_caller]
    fn assert_fails_with(&self, line: &str, fragments: &[&str]) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{line}: {message}");
        assert!(
            fragments.iter().all(|word| message.contains(word)),
            "{line}: {fragments:?} in {message}"
        );
    }
}

/// A directory with copies of these files from `cases/`.
fn load_cases(names: &[&str]) -> TestDirectory {
    let directory = TestDirectory::new();
    for name in names {
        let path = format!("{}/tests/command/cases/{name}", env!("CARGO_MANIFEST_DIR"));
        directory.write_file(name, fs::read(path).unwrap());
    }
    directory
}

fn split_fields(text: &str) -> Vec<Vec<String>> {
    text.lines().map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

/// Channels that mix two slow sinusoids, with a little noise, as rows of numbers.
fn generate_waves(rows: usize, cols: usize) -> Vec<Vec<f64>> {
    let mut random = Random::new(1);
    let mut cell = |t: f64, j: f64| {
        (t / 7.0).sin() * (1.0 + j)
            + (t / 3.0).cos() * (2.0 * j).sin()
            + 0.02 * random.normal::<f64>()
    };
    (0..rows).map(|t| (0..cols).map(|j| cell(t as f64, j as f64)).collect()).collect()
}

/// These columns of `rows` as CSV, named c0, c1 and so on.
fn format_csv(rows: &[Vec<f64>], columns: &[usize]) -> String {
    let line = |cell: &dyn Fn(usize) -> String| {
        columns.iter().map(|&j| cell(j)).collect::<Vec<_>>().join(",") + "\n"
    };
    let body = rows.iter().map(|row| line(&|j| row[j].to_string()));
    line(&|j| format!("c{j}")) + &body.collect::<String>()
}

/// The numbers below the header of a CSV text without labels.
fn parse_numbers(text: &str) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    text.lines().skip(1).map(row).collect()
}

fn encode_npy(item: &str, order: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let fields = format!("{{'descr': '{item}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    let header = format!("{fields:<117}\n").into_bytes();
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header).chain(data).collect()
}

#[test]
fn every_subcommand_shows_an_example() {
    for name in ["track", "smooth", "complete", "regress", "predict", "bicluster", "demix", "size"]
    {
        let help = TestDirectory::new().run(&format!("{name} --help"));
        assert!(
            help.contains("Example") && help.contains(&format!("  thinrank {name} ")),
            "{help}"
        );
    }
}
