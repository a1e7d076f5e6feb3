//! Atomic output files, streaming through pipes, and escaping of names.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use crate::{TestDirectory, format_csv, generate_waves};

fn spawn_command(directory: &TestDirectory, line: &str) -> Child {
    let mut command = directory.command(line);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Unlike SIGINT, this is not ignored when the tests run as a background job.
#[cfg(unix)]
fn send_sigterm(child: &Child) {
    let line = format!("kill -TERM {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &line]).status().unwrap().success());
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_leaves_nothing_behind() {
    let directory = TestDirectory::new();
    let mut child = spawn_command(&directory, "complete - --report r.json");
    // A pipe holds less than this, so the command is reading by the time it is all written.
    let mut input = child.stdin.take().unwrap();
    input.write_all("1,2\n".repeat(1 << 19).as_bytes()).unwrap();
    assert_eq!(directory.list_files().len(), 1, "the report is staged");
    send_sigterm(&child);
    assert!(!child.wait().unwrap().success() && directory.list_files().is_empty());
}

#[test]
fn a_failing_run_leaves_every_file_as_it_was() {
    let directory = TestDirectory::new();
    let good = format_csv(&generate_waves(3000, 3), &[0, 1, 2]);
    directory
        .write_file("good.csv", &good)
        .write_file("bad.csv", good + "1,oops,3\n")
        .write_file("out.csv", "kept");
    let before = directory.list_files();
    directory.assert_fails_with(
        "track bad.csv -o out.csv --std std.npy --report r.json",
        &["line 3002"],
    );
    directory.assert_fails_with(
        "track good.csv -o out.csv --model absent/m",
        &["cannot write absent/m"],
    );
    directory.assert_fails_with("track good.csv -o out.csv --std ./out.csv", &["two results"]);
    directory.assert_fails_with("complete good.csv -o out.csv --model .", &["directory"]);
    directory.assert_fails_with(
        "track good.csv -o out.csv --model good.csv",
        &["good.csv", "destroy the input"],
    );
    directory.assert_fails_with("track good.csv -o out.xlsx", &[".csv, .tsv or .npy"]);
    directory.assert_fails_with("track good.csv -o out.csv --labels c9", &["c9", "no column"]);
    assert_eq!((directory.read_text("out.csv").as_str(), directory.list_files()), ("kept", before));
}

#[test]
fn a_file_may_be_filled_in_place() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "a\n1\nNA\n").run("track t.csv -o t.csv");
    assert_eq!(directory.read_text("t.csv"), "a\n1\n1\n");
}

#[test]
fn the_tsv_extension_selects_tabs() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "a,site,b\n1,east,2\n").run("track t.csv -o t.tsv");
    assert_eq!(directory.read_text("t.tsv"), "a\tsite\tb\n1\teast\t2\n");
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_preserved() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "a\n1\n").write_file("real.csv", "old");
    std::fs::set_permissions(directory.path("real.csv"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.csv", directory.path("link.csv")).unwrap();
    directory.run("track t.csv -o link.csv");
    assert_eq!(directory.read_text("real.csv"), "a\n1\n");
    assert_eq!(directory.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", format_csv(&generate_waves(9000, 3), &[0, 1, 2]));
    let mut child = spawn_command(&directory, "track t.csv");
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_live_stream_of_numbers_and_labels_is_processed_from_its_first_row() {
    let directory = TestDirectory::new();
    let mut child = spawn_command(&directory, "track -");
    let mut input = child.stdin.take().unwrap();
    let output_lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(output_lines.take(2).collect::<Vec<_>>()));
    input.write_all(b"level,state\n5,ok\n").unwrap();
    // The timeout only turns a hang into a failure.
    let lines = receiver.recv_timeout(std::time::Duration::from_secs(60));
    drop(input);
    child.wait().unwrap();
    assert_eq!(lines.unwrap(), ["level,state", "5,ok"]);
}

#[cfg(unix)]
#[test]
fn a_live_stream_is_processed_row_by_row_and_ends_on_a_signal() {
    let directory = TestDirectory::new();
    let mut child = spawn_command(&directory, "track - --model live.model");
    let mut input = child.stdin.take().unwrap();
    let mut output_lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    input.write_all(b"Rig 3\r\ntime,a,b\r\n10:00,1,2\r\n").unwrap();
    assert_eq!(
        [output_lines.next().unwrap(), output_lines.next().unwrap()],
        ["time,a,b", "10:00,1,2"]
    );
    input.write_all(b"10:01,,2\r\n\r\n10:02,").unwrap();
    assert_eq!(output_lines.next().unwrap(), "10:01,1,2");
    send_sigterm(&child);
    assert!(child.wait().unwrap().success());
    assert_eq!(directory.list_files(), ["live.model"]);
}

#[test]
fn names_stay_text_in_spreadsheets_and_plots() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "label,=1+1,<script>&\x07\n@cmd,1,2\n-5,3,4\n");
    let filled = directory.run("track t.csv --plot t.svg --model m");
    assert_eq!(filled, "label,'=1+1,<script>&\x07\n'@cmd,1,2\n-5,3,4\n");
    let plot = directory.read_text("t.svg");
    assert!(plot.contains("&lt;script&gt;&amp;") && !plot.contains(['\x07']));
    assert_eq!(
        directory.write_file("again.csv", &filled).run("track again.csv --resume m"),
        filled
    );
}

#[test]
fn the_report_names_the_back_end_that_was_forced() {
    let directory = TestDirectory::new();
    directory
        .write_file("t.csv", format_csv(&generate_waves(40, 3), &[0, 1, 2]))
        .run("complete t.csv --backend scalar --report r.json");
    let report = directory.read_json("r.json");
    assert_eq!((&report["backend"], &report["precision"]), (&"scalar".into(), &"f64".into()));
    directory.assert_fails_with("complete t.csv --backend abacus", &["scalar"]);
}
