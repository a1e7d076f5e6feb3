//! `thinrank regress --online`.

use super::{TestDirectory, format_csv, parse_numbers};
use thinrank::Random;

const NOISE_STD: f64 = 0.1;

/// Four predictors, the two noiseless responses, and their readings: column 6 on every tenth row,
/// and column 7 with an outlier every 100 rows.
fn generate_samples(count: usize) -> Vec<Vec<f64>> {
    let mut random = Random::new(1);
    let mut generate_row = |index: usize| {
        let mut row: Vec<f64> = (0..4).map(|_| random.normal()).collect();
        let truth = [2.0 * row[0] + 5.0, row[0] - row[2]];
        let [slow, fast] = truth.map(|value| value + NOISE_STD * random.normal::<f64>());
        row.extend(truth);
        row.push(if index.is_multiple_of(10) { slow } else { f64::NAN });
        row.push(if index % 100 == 50 { 8765.0 } else { fast });
        row
    };
    (0..count).map(&mut generate_row).collect()
}

fn write_tables(directory: &TestDirectory, rows: &[Vec<f64>]) {
    directory.write_file("x.csv", format_csv(rows, &[0, 1, 2, 3]));
    directory.write_file("y.csv", format_csv(rows, &[6, 7]));
}

#[test]
fn predictions_precede_learning_and_their_intervals_cover() {
    let (directory, rows) = (TestDirectory::new(), generate_samples(2000));
    write_tables(&directory, &rows);
    let line = "regress x.csv y.csv --online --predictions p.csv --std s.csv --report r.json";
    assert_eq!(directory.run(line), "");
    let [predictions, stds] =
        ["p.csv", "s.csv"].map(|name| parse_numbers(&directory.read_text(name)));
    assert_eq!((&predictions[0], &stds[0]), (&vec![0.0; 2], &vec![f64::INFINITY; 2]));
    for response in 0..2 {
        let errors =
            (1000..2000).map(|i| (predictions[i][response] - rows[i][4 + response]).powi(2));
        assert!((errors.sum::<f64>() / 1000.0).sqrt() < 0.3 * NOISE_STD);
        assert!((stds[1999][response] / NOISE_STD - 1.0).abs() < 0.2);
    }
    let report = directory.read_json("r.json");
    assert_eq!(report["predictors"], serde_json::json!(["c0", "c2"]));
    assert!((20..30).contains(&report["outliers"].as_u64().unwrap()), "{report}");
    assert!((0.92..0.96).contains(&report["coverage"].as_f64().unwrap()), "{report}");

    let coefficients = directory.run("regress x.csv y.csv --online");
    assert!(
        coefficients.starts_with("predictor,c6,c7\nc0,") && coefficients.contains("\nc1,0,0\n")
    );
}

#[test]
fn a_resumed_run_continues_exactly_and_matches_columns_by_name() {
    let (directory, rows) = (TestDirectory::new(), generate_samples(400));
    let run = |options: &str| {
        directory.run(&format!("regress x.csv y.csv --online --predictions p.csv {options}"));
        parse_numbers(&directory.read_text("p.csv"))
    };
    write_tables(&directory, &rows);
    let whole = run("--memory 100 --precision f32 --model whole.model");
    write_tables(&directory, &rows[..255]);
    run("--memory 100 --precision f32 --model part.model");
    directory.write_file("x.csv", format_csv(&rows[255..], &[3, 0, 2, 1]));
    directory.write_file("y.csv", format_csv(&rows[255..], &[7, 6]));
    let mut resumed = run("--resume part.model --model part.model");
    resumed.iter_mut().for_each(|row| row.reverse());
    assert_eq!(resumed, whole[255..]);
    let [whole, part] =
        ["whole.model", "part.model"].map(|name| std::fs::read(directory.path(name)));
    assert_eq!(whole.unwrap(), part.unwrap());

    let predicted = parse_numbers(&directory.run("predict part.model x.csv"));
    assert!((predicted[0][0] - rows[255][4]).abs() < 2.0 * NOISE_STD);
}

#[test]
fn a_row_with_a_missing_predictor_is_predicted_if_possible_and_not_learned() {
    let (directory, mut rows) = (TestDirectory::new(), generate_samples(300));
    (rows[200][0], rows[201][1]) = (f64::NAN, f64::NAN);
    write_tables(&directory, &rows);
    directory.run("regress x.csv y.csv --online --predictions p.csv --report r.json");
    let text = directory.read_text("p.csv");
    let lines: Vec<&str> = text.lines().skip(201).take(2).collect();
    assert_eq!(
        (lines[0].contains(char::is_numeric), lines[1].contains(char::is_numeric)),
        (false, true)
    );
    assert_eq!(directory.read_json("r.json")["incomplete_rows"], 2);
}

#[test]
fn invalid_input_is_named_and_writes_nothing() {
    let (directory, mut rows) = (TestDirectory::new(), generate_samples(60));
    write_tables(&directory, &rows);
    directory.run("regress x.csv y.csv --online --model online.model");
    directory.run("regress x.csv y.csv --model batch.model");
    directory.write_file("short.csv", format_csv(&rows[..40], &[6, 7]));
    directory.write_file("wide.csv", format_csv(&rows, &[0, 1, 2, 3, 4]));
    rows[9][7] = f64::INFINITY;
    directory.write_file("infinite.csv", format_csv(&rows, &[6, 7]));
    let files = directory.list_files();
    for (arguments, fragments) in [
        ("x.csv short.csv --online", &["short.csv has 40 rows", "x.csv"][..]),
        ("x.csv infinite.csv --online", &["infinite.csv, line 11", "c7", "infinite"]),
        ("wide.csv y.csv --online --resume online.model", &["wide.csv", "c4"]),
        ("x.csv y.csv --online --resume batch.model", &["cannot resume from batch.model"]),
        ("x.csv y.csv --online --resume online.model --rank 1", &["--resume", "--rank"]),
        ("x.csv y.csv --online --method gd", &["--online", "--method"]),
        ("x.csv y.csv --online --memory 3", &["--memory", "10"]),
        ("x.csv y.csv", &["--online"]),
    ] {
        directory.assert_fails_with(&format!("regress {arguments} --predictions p.csv"), fragments);
    }
    assert_eq!(directory.list_files(), files);
}

#[test]
fn one_table_or_two_timed_ones_give_the_same_predictions() {
    let (directory, rows) = (TestDirectory::new(), generate_samples(300));
    let format_timed = |columns: &[usize], period: usize| {
        let text = format_csv(&rows, columns);
        let (header, body) = text.split_once('\n').unwrap();
        let lines = body.lines().enumerate().step_by(period);
        let lines = lines.map(|(row, line)| format!("{},{line}\n", 1_700_000_000 + row));
        format!("time,{header}\n{}", lines.collect::<String>())
    };
    directory.write_file("log.csv", format_timed(&[0, 1, 6, 2, 3], 1));
    directory.write_file("x.csv", format_timed(&[0, 1, 2, 3], 1));
    directory.write_file("y.csv", format_timed(&[6], 10));
    directory
        .run("regress log.csv --responses c6 --online --predictions one.csv --intercepts i.csv");
    directory.run("regress x.csv y.csv --online --predictions two.csv");
    let text = directory.read_text("one.csv");
    assert_eq!(text, directory.read_text("two.csv"));
    assert!(text.starts_with("time,c6\n1700000000,0\n") && text.lines().count() == 301);
    assert!((parse_numbers(&directory.read_text("i.csv"))[0][0] - 5.0).abs() < NOISE_STD);

    directory.write_file("late.csv", format_timed(&[6], 10).replace("\n17", "\n18"));
    directory.assert_fails_with("regress x.csv late.csv --online", &["no time in common"]);
    directory
        .write_file("unsorted.csv", format_timed(&[6], 10).replace("1700000200", "1700000020"));
    directory.assert_fails_with(
        "regress x.csv unsorted.csv --online",
        &["unsorted.csv, line 22", "decreases"],
    );
}
