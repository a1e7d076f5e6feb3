//! Timestamps, pauses, long format and series ids in `track` and `smooth`.

use crate::{TestDirectory, generate_waves, load_cases, split_fields};

const COMMANDS: [&str; 2] = ["track", "smooth"];

fn parse_column(text: &str, column: usize) -> Vec<f64> {
    split_fields(text)[1..].iter().map(|row| row[column].parse().unwrap()).collect()
}

/// Three channels at these frames, after the time fields that `format_time` gives.
fn format_log(
    header: &str,
    frames: impl Iterator<Item = usize>,
    format_time: impl Fn(usize) -> String,
) -> String {
    let waves = generate_waves(400, 3);
    let format_row = |frame: usize| {
        let [a, b, c] = waves[frame][..] else { unreachable!() };
        format!("{},{a:.3},{b:.3},{c:.3}\n", format_time(frame))
    };
    format!("{header},a,b,c\n{}", frames.map(format_row).collect::<String>())
}

#[test]
fn absent_frames_are_reported_and_written_only_with_regrid() {
    let directory = load_cases(&["skipped-timestamps.csv"]);
    for command in COMMANDS {
        let output = directory.run(&format!("{command} skipped-timestamps.csv --report r.json"));
        let report = directory.read_json("r.json");
        assert!(report["absent_frames"] == 10 && report["sampling_interval"] == 600.0, "{report}");
        assert_eq!((output.lines().count(), directory.find_note_lines("pause").len()), (27, 1));
        let rows =
            split_fields(&directory.run(&format!("{command} skipped-timestamps.csv --regrid")));
        let expected =
            (0..36).map(|frame| format!("2026-05-01 {:02}:{}0:00", frame / 6, frame % 6));
        assert!(rows[1..].iter().map(|row| row[0].clone()).eq(expected));
        assert!(rows.iter().flatten().all(|field| !field.is_empty()));
    }
}

#[test]
fn every_time_spelling_is_regridded_in_its_own_form() {
    // Hourly from 1 May 2026, so that day and month are ambiguous.
    type Spelling = fn(usize, usize) -> String;
    let spellings: [(&str, Spelling); 14] = [
        ("time", |day, hour| format!("2026-05-{day:02}T{hour:02}:00:00Z")),
        ("time", |day, hour| format!("2026-05-{day:02}T{hour:02}:00:00.250+02:00")),
        ("Zeit", |day, hour| format!("{day:02}.05.2026 {hour:02}:00")),
        ("when", |day, hour| format!("{day:02}/05/2026 {hour:02}:00")),
        ("when", |day, hour| {
            format!("05/{day:02}/26 {:02}:00:00 {}M", (hour + 11) % 12 + 1, ["A", "P"][hour / 12])
        }),
        ("when", |day, hour| format!("{day:02}-May-2026 {hour:02}:00:00")),
        ("Date,Time", |day, hour| format!("{day:02}/05/2026,{hour:02}.00.00")),
        ("year,month,day,hour", |day, hour| format!("2026,05,{day:02},{hour:02}")),
        ("date", |day, hour| format!("202605{day:02}{hour:02}00")),
        ("time", |_, hour| format!("{hour:02}:00:00")),
        ("timestamp", |day, hour| (1_777_500_000 + 3600 * (24 * day + hour)).to_string()),
        ("time_ms", |day, hour| format!("{}000", 1_777_500_000 + 3600 * (24 * day + hour))),
        ("Time (s)", |day, hour| format!("{:.2}", 0.05 * (24 * day + hour) as f64)),
        ("millis", |day, hour| (100_000 - 20 * (24 * day + hour)).to_string()),
    ];
    let directory = TestDirectory::new();
    for (header, spell) in spellings {
        let format_time = |frame| spell(1 + frame / 24, frame % 24);
        directory.write_file("t.csv", format_log(header, (0..21).chain(27..60), format_time));
        let output = directory.run("track t.csv --regrid");
        assert_eq!(output.lines().count(), 61, "{output}");
        for (frame, line) in output.lines().skip(1).enumerate() {
            assert!(line.starts_with(&format!("{},", format_time(frame))), "frame {frame}: {line}");
        }
    }
}

#[test]
fn the_order_of_day_and_month_may_show_only_after_the_sample() {
    let directory = TestDirectory::new();
    let format_row = |minute: usize| {
        let day = 1 + minute / 1440;
        format!(
            "05/{day:02}/2026 {:02}:{:02},{}\n",
            minute / 60 % 24,
            minute % 60,
            "1.234567,".repeat(3) + "1"
        )
    };
    directory.write_file("t.csv", (0..1500).map(format_row).collect::<String>());
    let log = directory.run_for_log("track t.csv --report r.json");
    assert!(
        directory.read_json("r.json")["absent_frames"] == 0 && log.contains("%m/%d/%Y"),
        "{log}"
    );
    directory.run("track t.csv --time-format %d/%m/%Y --report r.json");
    assert_eq!(directory.read_json("r.json")["absent_frames"], 30 * 1440);
}

#[test]
fn duplicates_and_clock_resets_are_reported() {
    let directory = TestDirectory::new();
    let frames = (0..40).chain(39..80);
    directory.write_file(
        "t.csv",
        format_log("millis", frames, |frame| (500 + frame % 60 * 100).to_string()),
    );
    for command in COMMANDS {
        assert_eq!(directory.run(&format!("{command} t.csv --report r.json")).lines().count(), 82);
        assert_eq!(
            [directory.find_note_lines("duplicate_time"), directory.find_note_lines("clock_reset")],
            [[42], [63]]
        );
        assert_eq!(directory.read_json("r.json")["absent_frames"], 0);
        assert_eq!(directory.run(&format!("{command} t.csv --regrid")).lines().count(), 81);
    }
}

#[test]
fn a_pause_widens_the_intervals_as_rows_of_missing_values_do() {
    let directory = TestDirectory::new();
    let log = format_log("time", (0..300).chain(341..400), |frame| frame.to_string());
    directory.write_file("paused.csv", log.replace("\n341,", "\n340,,,\n341,"));
    let empty_rows: String = (300..=340).map(|frame| format!("\n{frame},,,")).collect();
    directory.write_file("padded.csv", log.replace("\n341,", &format!("{empty_rows}\n341,")));
    for command in COMMANDS {
        let read_std = |name: &str, options: &str, row: usize| {
            directory.run(&format!("{command} {name} --std std.csv {options}"));
            parse_column(&directory.read_text("std.csv"), 3)[row]
        };
        let (actual, expected) = (read_std("paused.csv", "", 300), read_std("padded.csv", "", 340));
        assert!((actual / expected - 1.0).abs() < 0.05, "{command}: {actual}, expected {expected}");
        if command == "track" {
            assert!(read_std("paused.csv", "--time none", 300) < 0.5 * expected);
        }
    }
}

#[test]
fn a_long_log_is_pivoted_and_written_back_in_long_form() {
    let directory = load_cases(&["long-format.csv"]);
    let input = split_fields(&directory.read_text("long-format.csv"));
    for command in COMMANDS {
        let output = directory.run(&format!("{command} long-format.csv --report r.json"));
        assert_eq!(directory.read_json("r.json")["channels"], 3);
        assert!(
            split_fields(&output)
                .iter()
                .map(|row| row[..2].to_vec())
                .eq(input.iter().map(|row| row[..2].to_vec()))
        );
        let values = parse_column(&output, 2);
        assert!((values[15] - 22.72).abs() < 0.5 && (values[26] - 1003.9).abs() < 0.5, "{output}");
    }
}

#[test]
fn sensors_at_different_rates_share_the_fastest_grid_in_any_row_order() {
    let (directory, waves) = (TestDirectory::new(), generate_waves(120, 2));
    let format_row = |frame: usize, sensor: usize| {
        let value = if frame == 60 && sensor == 0 { f64::NAN } else { waves[frame][sensor] };
        format!(
            "{:.1},{},{value}\n",
            10.0 * frame as f64 + 0.3 * sensor as f64,
            ["fast", "slow"][sensor]
        )
    };
    let cells = || {
        (0..120)
            .flat_map(|frame| [(frame, 0), (frame, 1)])
            .filter(|&(frame, sensor)| sensor == 0 || frame % 4 == 0)
    };
    let mut by_sensor: Vec<_> = cells().collect();
    by_sensor.sort_by_key(|&(_, sensor)| sensor);
    for command in COMMANDS {
        let run = |cells: &[(usize, usize)], options: &str| {
            let rows: String =
                cells.iter().map(|&(frame, sensor)| format_row(frame, sensor)).collect();
            directory
                .write_file("t.csv", format!("time,sensor,value\n{rows}"))
                .run(&format!("{command} t.csv {options}"))
        };
        let (interleaved, stacked) = (run(&cells().collect::<Vec<_>>(), ""), run(&by_sensor, ""));
        assert!(
            interleaved.lines().count() == 151
                && stacked.lines().all(|line| interleaved.contains(line))
        );
        assert!((parse_column(&stacked, 2)[60] - waves[60][0]).abs() < 0.2, "{command}");
        assert_eq!(run(&by_sensor, "--regrid").lines().count(), 241);
    }
}

#[test]
fn each_id_is_a_separate_series() {
    let directory = load_cases(&["panel-ids.csv"]);
    let rows = split_fields(&directory.run("track panel-ids.csv"));
    assert_eq!(
        [&rows[13], &rows[25]],
        [&["302", ""], &["303", ""]],
        "no earlier reading of that id"
    );
    let values = parse_column(&directory.run("smooth panel-ids.csv"), 1);
    assert!((values[12] - 150.5).abs() < 2.0 && (values[24] - 109.0).abs() < 2.0, "{values:?}");

    let format_rows = |time| {
        format!("{time},north,1,2\n{time},south,{},200\n", if time == 20 { "" } else { "100" })
    };
    directory.write_file(
        "t.csv",
        format!("time,station,a,b\n{}", (0..30).map(format_rows).collect::<String>()),
    );
    for command in COMMANDS {
        let rows = split_fields(&directory.run(&format!("{command} t.csv")));
        assert!(
            rows[42][..2] == ["20", "south"]
                && (rows[42][2].parse::<f64>().unwrap() - 100.0).abs() < 0.1
        );
    }
}

#[test]
fn a_column_without_readings_stays_as_it_was() {
    for (name, column, row_count, expected) in
        [("empty-column-invented.csv", 1, 36, ""), ("infinite-column.csv", 4, 36, "inf")]
    {
        let directory = load_cases(&[name]);
        for command in ["track", "smooth", "complete"] {
            let rows = split_fields(&directory.run(&format!("{command} {name}")));
            assert!(
                rows[1..=row_count].iter().all(|row| row[column] == expected),
                "{command} {name}"
            );
            assert!(directory.run_for_log(&format!("{command} {name}")).contains(&rows[0][column]));
        }
    }
    let name = "late-channel-copies-another.csv";
    let rows = split_fields(&load_cases(&[name]).run(&format!("track {name}")));
    assert!(rows[1..=5].iter().all(|row| row[2].is_empty()));
}

#[test]
fn fills_respect_bounds_and_periods() {
    let directory = load_cases(&["negative-fill.csv", "wind-direction.csv"]);
    for command in ["track", "smooth", "complete"] {
        let output = directory.run(&format!("{command} negative-fill.csv"));
        assert!(
            [0, 1]
                .iter()
                .all(|&column| parse_column(&output, column).iter().all(|&value| value >= 0.0)),
            "{command}"
        );
        let output =
            directory.run(&format!("{command} wind-direction.csv --wrap wind_dir_deg=360"));
        assert!(
            parse_column(&output, 0)
                .iter()
                .all(|angle| (0.0..30.0).contains(angle) || (330.0..360.0).contains(angle)),
            "{command}"
        );
    }
    directory
        .assert_fails_with("track negative-fill.csv --bounds flux=0:1", &["--bounds", "\"flux\""]);
    directory.assert_fails_with("track negative-fill.csv --bounds temp=5:1", &["less than max"]);
}

#[test]
fn complete_points_to_smooth_which_fills_whole_rows() {
    let directory = load_cases(&["whole-rows-lost.csv", "repeated-header.csv"]);
    assert!(directory.run_for_log("complete whole-rows-lost.csv").contains("thinrank smooth"));
    let truth = parse_column(&directory.run("track repeated-header.csv"), 0);
    let filled = parse_column(&directory.run("smooth whole-rows-lost.csv --plot p.svg"), 1);
    assert!(
        filled.iter().zip(truth).all(|(value, truth)| (value - truth).abs() < 0.5),
        "{filled:?}"
    );
    let plot = directory.read_text("p.svg");
    assert!(plot.contains("time, from 2026-05-01") && plot.contains("03:00"));
}
