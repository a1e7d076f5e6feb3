//! `thinrank complete`.

use super::*;

fn parse_numbers(text: &str, skipped: usize) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    text.lines().skip(skipped).map(row).collect()
}

/// Every fifth cell is missing, and so is all of row 3.
fn is_known(i: usize, j: usize) -> bool {
    i != 3 && !(i + 2 * j).is_multiple_of(5)
}

fn create_fixture() -> (TestDirectory, Vec<Vec<f64>>) {
    let (directory, truth) = (TestDirectory::new(), generate_waves(80, 12));
    let (mut table, mut triplets) = (String::new(), "row,col,value\n".to_owned());
    for (i, row) in truth.iter().enumerate() {
        let cell = |j| if is_known(i, j) { format!("{}", row[j]) } else { "NaN".to_owned() };
        table += &((0..12).map(cell).collect::<Vec<_>>().join(",") + "\n");
        triplets
            .extend((0..12).filter(|&j| is_known(i, j)).map(|j| format!("{i},{j},{}\n", row[j])));
    }
    directory.write_file("table.csv", table).write_file("cells.csv", triplets);
    (directory, truth)
}

#[test]
fn missing_values_are_filled_and_empty_rows_are_reported() {
    let (directory, truth) = create_fixture();
    let line = "complete table.csv --precision f32 --std std.csv --report r.json --plot p.svg";
    let Output { stdout, stderr, .. } = directory.command(line).output().unwrap();
    assert!(String::from_utf8(stderr).unwrap().contains("offsets alone fill: row 4."));
    let (filled, std) = (
        parse_numbers(&String::from_utf8(stdout).unwrap(), 0),
        parse_numbers(&directory.read_text("std.csv"), 0),
    );
    for (i, j) in (0..80).flat_map(|i| (0..12).map(move |j| (i, j))) {
        let error = (filled[i][j] - truth[i][j]).abs();
        assert!(if is_known(i, j) { error == 0.0 } else { error < 5.0 * std[i][j] + 0.08 });
        assert_eq!(std[i][j] > 0.2, i == 3);
    }
    let report = directory.read_json("r.json");
    assert!(report["rank"] == 2 && report["status"] == "converged" && report["empty_rows"][0] == 3);
    assert!(directory.read_text("p.svg").contains("Singular values"));
}

#[test]
fn triplets_give_the_tables_numbers_for_all_cells_or_chosen_ones() {
    let (directory, _) = create_fixture();
    let whole = parse_numbers(&directory.run("complete table.csv --std whole.csv"), 0);
    assert_eq!(parse_numbers(&directory.run("complete cells.csv --triplets"), 0), whole);
    directory
        .write_file("requested.csv", "row,col\n70,5\n0,0\n0,1\n")
        .write_file("outside.csv", "row,col\n80,0\n");
    let chosen = parse_numbers(
        &directory.run("complete cells.csv --triplets --cells requested.csv --std some.csv"),
        1,
    );
    let (all_errors, errors) = (
        parse_numbers(&directory.read_text("whole.csv"), 0),
        parse_numbers(&directory.read_text("some.csv"), 1),
    );
    for (cell, (i, j)) in [(70, 5), (0, 0), (0, 1)].into_iter().enumerate() {
        assert_eq!(chosen[cell][..2], [i as f64, j as f64]);
        assert!(
            (chosen[cell][2] - whole[i][j]).abs() + (errors[cell][2] - all_errors[i][j]).abs()
                < 1e-9
        );
    }
    directory.assert_fails_with(
        "complete cells.csv --triplets --cells outside.csv",
        &["row 80", "80 × 12"],
    );
    directory
        .write_file("huge.csv", (0..20_000).map(|id| format!("{id},{id},1\n")).collect::<String>());
    directory.assert_fails_with("complete huge.csv --triplets", &["too large", "--cells"]);
}

#[test]
fn a_given_lambda_is_certified_by_every_method() {
    let (directory, _) = create_fixture();
    for (method, rank, too_low) in
        [("auto", 8, false), ("gd", 8, false), ("convex", 8, false), ("gd", 1, true)]
    {
        directory.run(&format!(
            "complete table.csv --lambda 2 --method {method} --rank {rank} --report r.json"
        ));
        let report = directory.read_json("r.json");
        assert_eq!(report["rank_too_low"], too_low, "{method}");
        assert_eq!(report["relative_gap"].as_f64().unwrap() > 1e-3, too_low, "{method}");
    }
    directory.assert_fails_with("complete table.csv --lambda -1", &["--lambda", "zero or more"]);
}

#[test]
fn a_model_starts_a_fit_and_evaluation_prints_no_table() {
    let (directory, _) = create_fixture();
    directory.run("complete table.csv --model m --report cold.json");
    directory.run("complete table.csv --start m --report warm.json");
    let iterations = |name| directory.read_json(name)["iterations"].as_u64();
    assert!(iterations("warm.json") < iterations("cold.json"));
    let scores = directory.run("complete table.csv --evaluate");
    assert!(scores.contains("interpolation") && scores.lines().count() < 60);
}

#[test]
fn outliers_are_left_out_and_written_with_or_without_missing_cells() {
    let (directory, truth) = (TestDirectory::new(), generate_waves(80, 12));
    let mut rows = truth.clone();
    rows[5][7] = 500.0;
    for missing in [rows[9][2], f64::NAN] {
        rows[9][2] = missing;
        directory.write_file("table.csv", format_csv(&rows, &(0..12).collect::<Vec<_>>()));
        let line = "complete table.csv --denoise --outliers sparse.csv --report r.json";
        let low_rank = parse_numbers(&directory.run(line), 1);
        let sparse = split_fields(&directory.read_text("sparse.csv"));
        assert!((low_rank[5][7] - truth[5][7]).abs() + (low_rank[9][2] - truth[9][2]).abs() < 0.2);
        assert!((sparse[6][7].parse::<f64>().unwrap() + low_rank[5][7] - 500.0).abs() < 1e-6);
        assert_eq!(sparse[6][6].parse(), Ok(0.0));
        assert_eq!(sparse[10][2].parse() == Ok(0.0), !missing.is_nan());
        assert_eq!(directory.read_json("r.json")["outliers"], 1);
    }
    directory.assert_fails_with("complete table.csv --outliers s.csv --lambda 1", &["--lambda"]);
}

#[test]
fn bounds_and_periods_apply_and_an_empty_column_stays_missing() {
    let directory = TestDirectory::new();
    let format_row = |i: usize| {
        let heading = if i == 20 { String::new() } else { ((340 + i) % 360).to_string() };
        let level = if i == 39 { String::new() } else { (2 * i + 1).to_string() };
        format!("{},{},{heading},{level},\n", i + 1, 3 * i + 2)
    };
    let rows: String = (0..40).map(format_row).collect();
    directory.write_file("table.csv", format!("a,b,heading,level,spare\n{rows}"));
    let filled =
        split_fields(&directory.run("complete table.csv --wrap heading=360 --bounds level=:77"));
    let heading: f64 = filled[21][2].parse().unwrap();
    assert!(heading.min(360.0 - heading) < 0.01, "{heading}");
    assert_eq!(filled[40][3].parse(), Ok(77.0));
    assert!(filled[1..].iter().all(|row| row[4].parse().unwrap_or(f64::NAN).is_nan()));
}
