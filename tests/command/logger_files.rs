//! Tables in the forms that loggers and tools write. The files are in `cases/`.

use crate::{TestDirectory, load_cases, split_fields};

/// The readings that most cases hold, as `track` writes them.
fn read_clean_rows() -> Vec<Vec<String>> {
    let text = load_cases(&["trailing-separator.csv"]).run("track trailing-separator.csv");
    split_fields(&text)
}

/// Returns the output's fields and the report.
fn run_case(command: &str, name: &str) -> (Vec<Vec<String>>, serde_json::Value) {
    let directory = load_cases(&[name]);
    let output = directory.run(&format!("{command} {name} --report r.json"));
    (split_fields(&output), directory.read_json("r.json"))
}

#[test]
fn every_logger_dialect_gives_the_same_three_channels() {
    let clean = read_clean_rows();
    assert!(clean.len() == 36 && clean[0] == ["21", "48.01", "1002.99"]);
    for (name, header) in [
        ("toa5.dat", "TIMESTAMP,RECORD,T_Avg,RH,BP"),
        ("short-header-r.txt", ",temp,humidity,pressure"),
        ("repeated-header.csv", "temp,humidity,pressure"),
        ("nul-padding.csv", "temp,humidity,pressure"),
        ("plotter-pairs.csv", "temp,humidity,pressure"),
        ("serial-monitor-timestamps.csv", ""),
        ("long-integers-rounded.csv", ""),
    ] {
        let (mut rows, report) = run_case("track", name);
        assert_eq!(report["channels"], 3, "{name}");
        if !header.is_empty() {
            assert_eq!(rows.remove(0).join(","), header);
        }
        assert_eq!(rows.len(), clean.len(), "{name}");
        let readings = rows.iter().flat_map(|row| &row[row.len() - 3..]);
        let changed_count = readings.zip(clean.iter().flatten()).filter(|(a, b)| a != b).count();
        assert_eq!(report["gaps"], changed_count, "{name}: only a filled value may differ");
    }
}

#[test]
fn dropped_and_damaged_lines_are_reported_by_number() {
    for (name, kind, line, frame_count) in [
        ("toa5.dat", "units_row", 3, 36),
        ("scope-units-row.csv", "units_row", 2, 36),
        ("repeated-header.csv", "repeated_header", 22, 36),
        ("cut-last-line.csv", "truncated_line", 38, 36),
        ("nul-padding.csv", "nul_bytes", 38, 36),
        ("damaged-line.csv", "damaged_line", 21, 37),
        ("sentinel-unnoticed.csv", "sentinel", 7, 36),
    ] {
        let directory = load_cases(&[name]);
        let log = directory.run_for_log(&format!("track {name} --report r.json"));
        assert!(log.contains(&format!("{name}, line")), "{log}");
        assert_eq!(directory.find_note_lines(kind)[0], line, "{name}");
        assert_eq!(directory.read_json("r.json")["frames"], frame_count, "{name}");
    }
}

#[test]
fn damaged_lines_are_errors_with_strict_or_in_numbers() {
    let directory = load_cases(&["damaged-line.csv", "cut-last-line.csv"]);
    directory.assert_fails_with("track damaged-line.csv --strict", &["line 21", "found 2"]);
    directory.assert_fails_with("track cut-last-line.csv --strict", &["line 38"]);
    let rows = |count: usize, damage: &[u8]| {
        [b"1,2,3\n".repeat(count), damage.to_vec(), b"4,5,6\n".to_vec()].concat()
    };
    for damage in [&b"1,2\n"[..], b"1,2,31,2,3\n", b"1,2.5.1,3\n", b"1,\xff\xfe,3\n", b"Booting\n"]
    {
        directory.write_file("t.csv", rows(20, damage)).run("track t.csv --report r.json");
        assert_eq!(directory.find_note_lines("damaged_line"), [21]);
        directory
            .write_file("t.csv", rows(10, damage))
            .assert_fails_with("track t.csv", &["line 11", "5%"]);
    }
}

#[test]
fn comments_and_padding_rows_are_dropped_but_spreadsheet_errors_are_not() {
    let (directory, clean) = (TestDirectory::new(), "a,time\n1,10:00\n2,10:01\n");
    assert_eq!(
        directory.write_file("t.csv", format!("{clean}# a, b\n#end\n,\n,\n")).run("track t.csv"),
        clean
    );
    directory.write_file("t.csv", format!("{clean}#DIV/0!,10:02\n"));
    directory.assert_fails_with("track t.csv", &["line 4", "--missing"]);
    assert_eq!(directory.run("track t.csv --missing #DIV/0!").lines().count(), 4);
}

#[test]
fn a_serial_monitor_may_stamp_a_boot_message_and_the_header() {
    let text =
        "10:00:00.1 -> Booting\n10:00:00.2 -> a,b\n10:00:01.2 -> 21,48\n10:00:02.2 -> 22,47\n";
    let output = TestDirectory::new().write_file("t.csv", text).run("track t.csv");
    assert_eq!(output, "time,a,b\n10:00:01.2,21,48\n10:00:02.2,22,47\n");
}

#[test]
fn the_advice_for_an_ambiguous_file_works() {
    let names = ["units-row-and-mm.txt", "preamble-with-numbers.dat", "labels-name-and-number.csv"];
    let directory = load_cases(&names);
    directory.assert_fails_with("track units-row-and-mm.txt", &["line 6", "\"MM\"", "--missing"]);
    directory.run("track units-row-and-mm.txt --missing MM --report r.json");
    let report = directory.read_json("r.json");
    assert!(report["channels"] == 3 && report["gaps"] == 1, "{report}");

    directory.assert_fails_with("track preamble-with-numbers.dat", &["--skip-rows 2"]);
    assert_eq!(directory.run("track preamble-with-numbers.dat --skip-rows 2").lines().count(), 36);

    let line = "complete labels-name-and-number.csv --header yes --labels";
    directory.assert_fails_with(&format!("{line} 1"), &["ambiguous", "column:1", "name:1"]);
    assert!(directory.run_for_log(&format!("{line} column:1")).contains("24 × 6"));
    assert!(directory.run_for_log(&format!("{line} name:1")).contains("24 × 5"));
}

#[test]
fn a_name_followed_by_numbers_is_a_header() {
    for (name, shape) in
        [("numeric-header-as-data.csv", "24 × 5"), ("pivot-header-as-data.csv", "24 × 6")]
    {
        let log = load_cases(&[name]).run_for_log(&format!("complete {name}"));
        assert!(log.contains(shape) && log.contains("--header no"), "{log}");
    }
    let count_frames = |text: &str| {
        let directory = TestDirectory::new();
        directory.write_file("t.csv", text).run("track t.csv --report r.json");
        directory.read_json("r.json")["frames"].as_u64().unwrap()
    };
    assert_eq!(count_frames("country,1990,1991,1992\nPeru,5,9,2\nChad,4,1,7\n"), 2);
    assert_eq!(count_frames("Mali,3,4,8\nPeru,5,9,2\nChad,4,1,7\n"), 3);
}

#[test]
fn cells_without_a_numeric_reading_pass_through() {
    let (rows, _) = run_case("track", "hobo-late-event.csv");
    assert_eq!(rows[801][5], "Logged");
    assert_eq!(run_case("track", "long-integers-rounded.csv").0[1][0], "1790000000010000002");
    let text = "a,b\n1,9007199254740993\n2,18446744073709551615\n3,5\n";
    for command in ["track", "complete"] {
        assert_eq!(
            TestDirectory::new().write_file("t.csv", text).run(&format!("{command} t.csv")),
            text
        );
    }
}

#[test]
fn an_empty_last_column_is_a_channel_if_it_gets_a_value() {
    let directory = TestDirectory::new();
    for (last_row, channel_count) in [("1,2,\n", 2), ("1,2,3\n", 3)] {
        directory
            .write_file("t.csv", "1,2,\n".repeat(9000) + last_row)
            .run("track t.csv --report r.json");
        assert_eq!(directory.read_json("r.json")["channels"], channel_count);
    }
}

#[test]
fn a_sentinel_is_filled_unless_it_is_declared_data() {
    let (rows, _) = run_case("complete", "sentinel-unnoticed.csv");
    assert!(rows[1..].iter().all(|row| (18.0..24.0).contains(&row[1].parse::<f64>().unwrap())));
    assert_eq!(run_case("complete --missing none", "sentinel-unnoticed.csv").0[6][1], "-9999");
}

#[test]
fn triplets_may_have_any_ids_and_column_order() {
    let (expected, _) = run_case("complete --triplets", "matrix-market.mtx");
    assert!(expected.len() == 8 && expected[0][1..5] == ["3", "2", "4", "3"]);
    for (name, header, first_id) in [
        ("ratings-with-timestamp.csv", "userId,1,2,3,4,5,6", "1"),
        ("triplets-column-order.csv", "user,1,2,3,4,5,6", "1"),
    ] {
        let (rows, report) = run_case("complete --triplets", name);
        assert_eq!((rows[0].join(","), rows[1][0].as_str()), (header.to_owned(), first_id));
        assert!(rows[1..].iter().map(|row| &row[1..]).eq(&expected), "{name}");
        assert_eq!(report["input_notes"][0]["kind"], "triplet_columns");
    }
    let directory = load_cases(&["triplets-word-ids.csv", "matrix-market.mtx"]);
    directory.write_file("words.csv", "user,item\nu1,film3\n").write_file("indices.csv", "1,3\n");
    let output = directory.run("complete triplets-word-ids.csv --triplets --cells words.csv");
    assert_eq!(output, "user,item,value\nu1,film3,2\n");
    let output = directory.run("complete matrix-market.mtx --triplets --cells indices.csv");
    assert_eq!(output, "row,col,value\n1,3,2\n");
}

#[test]
fn memory_follows_the_distinct_ids() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "7,007,1\n9000000000000000001,007,2\n7,4000000000,3\n");
    let rows = split_fields(&directory.run("complete t.csv --triplets"));
    assert_eq!(rows[..2], [["row", "4000000000", "007"], ["7", "3", "1"]]);
    assert!(rows.len() == 3 && rows[2][0] == "9000000000000000001");
}

#[test]
fn a_symmetric_matrix_market_file_is_mirrored() {
    let text =
        "%%MatrixMarket matrix coordinate real symmetric\n% comment\n2 2 3\n1 1 4\n2 1 5\n2 2 6\n";
    assert_eq!(
        TestDirectory::new().write_file("t.mtx", text).run("complete t.mtx --triplets"),
        "4,5\n5,6\n"
    );
}

#[test]
fn regression_tables_are_joined_on_time_or_split_by_name() {
    let directory = load_cases(&["misaligned-x.csv", "misaligned-y.csv"]);
    let read_number = |text: String| split_fields(&text)[1].last().unwrap().parse::<f64>().unwrap();
    let slope =
        read_number(directory.run("regress misaligned-x.csv misaligned-y.csv --intercepts b.csv"));
    assert!(
        (slope - 2.0).abs() < 0.01
            && (read_number(directory.read_text("b.csv")) - 1.0).abs() < 0.01
    );
    directory
        .write_file("later.csv", directory.read_text("misaligned-y.csv").replace("2026", "2027"));
    directory.assert_fails_with(
        "regress misaligned-x.csv later.csv",
        &["no time in common", "--time none"],
    );
    directory.run("regress misaligned-x.csv later.csv --time none");

    let rows: String = (0..30).map(|row| format!("{},{}\n", 3 * (row % 7) + 5, row % 7)).collect();
    directory.write_file("t.csv", format!("y,x\n{rows}"));
    assert!((read_number(directory.run("regress t.csv --responses y")) - 3.0).abs() < 1e-6);
    assert!(directory.run_for_log("regress t.csv --responses 1").contains("5.000 for y"));
    directory.assert_fails_with("regress t.csv --responses z", &["--responses", "\"z\""]);
}

#[test]
fn a_huge_line_is_rejected() {
    let directory = TestDirectory::new();
    directory.write_file("t.csv", "1,".repeat(1 << 20) + "1\n");
    directory.assert_fails_with("track t.csv", &["line 1", "1048576 fields"]);
}
