//! `bicluster` and `demix`.

use super::{TestDirectory, format_csv, generate_waves};

fn split_fields(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split(',').collect()).collect()
}

/// Noise on a baseline, with `signal(row, column)` added.
fn generate_table(rows: usize, cols: usize, signal: impl Fn(usize, usize) -> f64) -> String {
    let mut random = thinrank::Random::new(2);
    let mut cell = |i, j| 50.0 + signal(i, j) + random.normal::<f64>();
    let values: Vec<Vec<f64>> =
        (0..rows).map(|i| (0..cols).map(|j| cell(i, j)).collect()).collect();
    format_csv(&values, &(0..cols).collect::<Vec<_>>())
}

#[test]
fn bicluster_names_the_rows_and_columns_of_a_block() {
    let directory = TestDirectory::new();
    directory.write_file(
        "t.csv",
        generate_table(30, 20, |i, j| if i < 6 && j >= 15 { 9.0 } else { 0.0 }),
    );
    let scores = directory.run("bicluster t.csv --rows 6 --cols 5 --loadings l.csv --plot p.svg");
    let inside = |cell: &str| cell.parse::<f64>().unwrap() != 0.0;
    assert_eq!(split_fields(&scores)[0], ["layer 1"]);
    assert!(
        split_fields(&scores)[1..].iter().enumerate().all(|(i, row)| inside(row[0]) == (i < 6))
    );
    let loadings = directory.read_text("l.csv");
    let kept = split_fields(&loadings).into_iter().skip(1).filter(|row| inside(row[1]));
    assert!(kept.map(|row| row[0]).eq(["c15", "c16", "c17", "c18", "c19"]));
    assert!(directory.read_text("p.svg").contains("Biclusters of t.csv"));
}

#[test]
fn demix_writes_a_neurons_trace_spikes_and_footprint() {
    let is_active =
        |pixel: usize| (4..7).contains(&(pixel / 16)) && (9..12).contains(&(pixel % 16));
    let transient =
        |frame: usize| frame.checked_sub(30).map_or(0.0, |age| 9.0 * 0.9f64.powi(age as i32));
    let directory = TestDirectory::new();
    directory.write_file(
        "m.csv",
        generate_table(90, 12 * 16, |frame, pixel| f64::from(is_active(pixel)) * transient(frame)),
    );
    let traces = directory.run(
        "demix m.csv --width 16 --frame-rate 10 --spikes s.csv --footprints f.csv --plot p.svg",
    );
    let number = |cell: &str| cell.parse::<f64>().unwrap();
    assert_eq!(split_fields(&traces)[0], ["neuron 1"]);
    assert!(
        split_fields(&traces)[1..]
            .iter()
            .enumerate()
            .all(|(frame, row)| (number(row[0]) - transient(frame)).abs() < 2.0)
    );
    assert!(number(split_fields(&directory.read_text("s.csv"))[31][0]) > 7.0);
    let footprints = directory.read_text("f.csv");
    assert!(
        split_fields(&footprints)[1]
            .iter()
            .enumerate()
            .all(|(pixel, cell)| (number(cell) > 0.5) == is_active(pixel))
    );
    assert!(directory.read_text("p.svg").contains("Neurons in m.csv"));
}

#[test]
fn noise_gives_empty_results_and_no_error() {
    let directory = TestDirectory::new();
    directory.write_file("n.csv", generate_table(60, 100, |_, _| 0.0));
    for line in ["bicluster n.csv --loadings l.csv", "demix n.csv --width 10 --footprints f.npy"] {
        directory.run(&format!("{line} -o o.npy --plot p.svg --report r.json"));
        assert_eq!(directory.read_json("r.json")["rank"], 0);
    }
}

#[test]
fn demix_rejects_what_is_no_movie() {
    let directory = TestDirectory::new();
    directory.write_file("short.csv", format_csv(&generate_waves(5, 4), &[0, 1, 2, 3]));
    directory.write_file("m.csv", format_csv(&generate_waves(40, 4), &[0, 1, 2, 3]));
    directory.assert_fails_with("demix m.csv", &["m.csv", "--width"]);
    directory.assert_fails_with("demix m.csv --width 3", &["4 pixels", "rows of 3"]);
    directory.assert_fails_with("demix m.csv --width 2 --frame-rate 0", &["frame rate"]);
    directory.assert_fails_with("demix short.csv --width 2", &["short.csv", "frames", "16"]);
}
