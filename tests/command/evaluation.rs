//! `--evaluate` and `--plot`.

use crate::{TestDirectory, format_csv, generate_waves};

const COMMANDS: [&str; 3] = ["track t.csv", "complete t.csv", "regress x.csv y.csv"];

fn write_tables(table: &[Vec<f64>]) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", format_csv(table, &[0, 1, 2, 3, 4, 5, 6, 7]));
    directory
        .write_file("x.csv", format_csv(table, &[0, 1, 2, 3, 4]))
        .write_file("y.csv", format_csv(table, &[5, 6, 7]));
    directory
}

/// For both patterns, the error over the best baseline's and the coverage.
fn read_scores(directory: &TestDirectory, command: &str) -> [(f64, f64); 2] {
    let printed = directory.run(&format!("{command} --evaluate --report r.json"));
    assert!(
        ["c7", "last value", "95% cover"].iter().all(|word| printed.contains(word)),
        "{printed}"
    );
    let report = directory.read_json("r.json");
    let get_metric = |pattern, name| report["evaluation"][pattern][name].as_f64().unwrap();
    ["scattered", "runs"]
        .map(|pattern| (get_metric(pattern, "ratio"), get_metric(pattern, "coverage")))
}

#[test]
fn related_channels_beat_the_baselines() {
    let directory = write_tables(&generate_waves(1500, 8));
    for command in COMMANDS {
        for (ratio, coverage) in read_scores(&directory, command) {
            assert!(ratio < 0.9 && coverage > 0.8, "{command}: {ratio}, {coverage}");
        }
    }
}

#[test]
fn masked_values_do_not_reach_the_estimator() {
    let mut random = thinrank::Random::new(2);
    let noise: Vec<Vec<f64>> =
        (0..1500).map(|_| (0..8).map(|_| random.normal()).collect()).collect();
    let directory = write_tables(&noise);
    for command in COMMANDS {
        for (ratio, _) in read_scores(&directory, command) {
            assert!(ratio > 0.97, "{command} predicts pure noise: {ratio}");
        }
    }
}

#[test]
fn evaluating_does_not_change_the_result() {
    let directory = write_tables(&generate_waves(300, 8));
    for command in COMMANDS {
        directory.run(&format!("{command} --model plain"));
        directory.run(&format!("{command} --model evaluated --evaluate"));
        let bytes = |name| std::fs::read(directory.path(name)).unwrap();
        assert_eq!(bytes("plain"), bytes("evaluated"), "{command}");
    }
}

#[test]
fn plots_are_drawn_for_constant_data_too() {
    for table in [generate_waves(300, 8), vec![vec![101_325.0; 8]; 30], vec![vec![0.0; 8]; 30]] {
        let directory = write_tables(&table);
        for command in COMMANDS.into_iter().chain(["bicluster t.csv"]) {
            directory.run(&format!("{command} --plot p.svg"));
            let plot = directory.read_text("p.svg");
            assert!(plot.contains(".csv") && plot.trim_end().ends_with("</svg>"), "{command}");
        }
    }
}
