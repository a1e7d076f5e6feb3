//! No run destroys an input, and signals and redirections lose no output.

use std::fs::{self, File};

use crate::{TestDirectory, format_csv, generate_waves};

fn create_fixture() -> TestDirectory {
    let (directory, table) = (TestDirectory::new(), generate_waves(40, 4));
    directory
        .write_file("x", format_csv(&table, &[0, 1, 2]))
        .write_file("y", format_csv(&table, &[3]));
    directory.write_file("cells", "0,0\n").write_file("triplets", "0,0,1\n0,1,2\n1,0,3\n");
    directory.run("regress x y --model fit");
    directory.run("track x --model state");
    directory
}

fn read_all_files(directory: &TestDirectory) -> Vec<Vec<u8>> {
    directory.list_files().iter().map(|name| fs::read(directory.path(name)).unwrap()).collect()
}

#[test]
fn only_a_filled_table_or_a_checkpoint_replaces_its_source() {
    let directory = create_fixture();
    fs::hard_link(directory.path("x"), directory.path("hard")).unwrap();
    let before = read_all_files(&directory);
    for line in [
        "track x --std x",
        "track x --outliers ./x",
        "track x --std hard",
        "track x --report x",
        "track x --resume state -o state",
        "regress x y -o y",
        "regress x y --model x",
        "regress x --responses c0 -o x",
        "predict fit x -o fit",
        "predict fit x -o x",
        "bicluster x -o x",
        "complete x --cells cells -o x",
        "complete x --cells cells -o cells",
        "complete triplets --triplets -o triplets",
        "size model fit --report fit",
    ] {
        directory.assert_fails_with(line, &["would destroy the input"]);
    }
    let mut from_stdin = directory.command("track - --std x");
    assert!(
        !from_stdin
            .stdin(File::open(directory.path("x")).unwrap())
            .output()
            .unwrap()
            .status
            .success()
    );
    let appended = File::options().append(true).open(directory.path("x")).unwrap();
    assert!(!directory.command("track x").stdout(appended).output().unwrap().status.success());
    assert_eq!(read_all_files(&directory), before);
    directory.run("track x --resume state --model state -o x");
    directory.run("complete x -o x");
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::fs::symlink;
    use std::process::{Child, Command, Stdio};

    use super::{TestDirectory, create_fixture};

    /// `$0` in the script is the command.
    fn create_shell_command(directory: &TestDirectory, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script, env!("CARGO_BIN_EXE_thinrank")])
            .current_dir(directory.path("."));
        command
    }

    fn send_signal(child: &Child, name: &str) {
        let line = format!("kill -{name} {}", child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    #[test]
    fn symbolic_links_are_followed() {
        let directory = create_fixture();
        symlink("x", directory.path("link")).unwrap();
        directory.assert_fails_with("track x --std link", &["would destroy the input"]);
        symlink("new", directory.path("dangling")).unwrap();
        directory.run("track x -o dangling");
        assert!(directory.path("dangling").is_symlink());
        assert_eq!(directory.read_text("new"), directory.run("track x"));
    }

    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    #[test]
    fn a_failed_thread_spawn_is_an_error_whose_advice_works() {
        let directory = create_fixture();
        // No thread can get a stack of this size.
        let run = |line| {
            directory
                .command(line)
                .env("RUST_MIN_STACK", (1_u64 << 60).to_string())
                .env("RAYON_NUM_THREADS", "2")
                .output()
                .unwrap()
        };
        let output = run("complete x");
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("--threads 1")
        );
        assert!(run("complete x --threads 1").status.success());
    }

    #[test]
    fn a_redirected_descriptor_keeps_all_that_is_written_to_it() {
        let directory = create_fixture();
        let table = directory.run("track x");
        let mut cases = vec![
            ("-o /dev/stdout >log 2>&1", ""),
            ("-o /dev/fd/3 3>>log", "old\n"),
            ("-o log >>log", "old\n"),
        ];
        if cfg!(target_os = "linux") {
            cases.push(("-o /proc/self/fd/1 >>log", "old\n"));
        }
        for (redirection, prefix) in cases {
            directory.write_file("log", "old\n");
            let output =
                create_shell_command(&directory, &format!("\"$0\" track x {redirection}")).output();
            assert!(output.unwrap().status.success());
            assert!(
                directory.read_text("log").starts_with(&format!("{prefix}{table}")),
                "{redirection}"
            );
        }
    }

    #[test]
    fn a_hangup_saves_a_live_stream_and_an_ignored_interrupt_stays_ignored() {
        let directory = TestDirectory::new();
        // Under `nohup` the command would inherit an ignored SIGHUP too.
        let prefix = if cfg!(target_os = "linux") { "env --default-signal=HUP" } else { "" };
        let script =
            format!("trap '' INT; exec {prefix} \"$0\" track - --model state --std std.csv");
        let mut command = create_shell_command(&directory, &script);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        for row in ["1,2", "3,4", "5,6"] {
            writeln!(input, "{row}").unwrap();
            assert_eq!(lines.next().unwrap(), row);
            if cfg!(target_os = "linux") {
                send_signal(&child, "INT");
            }
        }
        send_signal(&child, "HUP");
        assert!(child.wait().unwrap().success());
        assert_eq!(directory.list_files(), ["state", "std.csv"]);
        assert_eq!(directory.read_text("std.csv").lines().count(), 3);
    }
}
