//! Errors name the file, line and column.

use crate::{TestDirectory, encode_npy};

#[track_caller]
fn assert_invalid(contents: &str, fragments: &[&str]) {
    let directory = TestDirectory::new();
    for ending in ["\n", "\r\n", "\r"] {
        directory.write_file("log.csv", contents.replace('\n', ending));
        for command in ["track", "complete"] {
            directory.assert_fails_with(
                &format!("{command} log.csv"),
                &[&["log.csv"], fragments].concat(),
            );
        }
    }
}

#[test]
fn a_word_among_numbers_is_rejected_wherever_it_stands() {
    assert_invalid("a,b\n1,oops\n3,4\n5,6\n", &["line 2, column 2 (\"b\")", "oops"]);
    assert_invalid("Title\n\na,b\n1,2\n\n\n3,4\noops,6", &["line 8, column 1", "oops"]);
    assert_invalid("1,oops,3\n4,5,6\n", &["line 1, column 2", "oops"]);
    assert_invalid("10:00,1,\n10:01,,oops\n10:02,3,4\n10:03,5,6\n", &["line 2, column 3", "oops"]);
    assert_invalid("a,1,,,\nb,,,,oops\nc,1,2,3,4\nd,5,6,7,8\n", &["line 2, column 5", "oops"]);
    assert_invalid("a\n1\noops\n2\n", &["line 3, column 1", "oops"]);
    assert_invalid("site,a\n\"two\nlines\",1\nx,oops\n", &["line 4, column 2"]);
}

#[test]
fn a_column_that_starts_with_words_is_rejected_when_a_number_comes() {
    let text = format!("a,b\n1,warming\n{}2,5\n", "1,\n".repeat(20_000));
    assert_invalid(&text, &["line 2, column 2", "warming", "line 20003"]);
}

#[test]
fn formatted_numbers_never_become_labels() {
    for cell in ["\"1,234.5\"", "12%", "3.3 V", "−4", "(3)", "$5", "\"1,5\""] {
        assert_invalid(
            &format!("a,b\n1,{cell}\n2,{cell}\n"),
            &["line 2, column 2", "separators or units"],
        );
    }
    assert_invalid("a;b\n1,5;2\n1.234;3\n", &["line 3, column 1", "ambiguous"]);
}

#[test]
fn ragged_rows_are_rejected() {
    assert_invalid("a,b,c\n1,2,3\n4,5\n", &["line 3", "expected 3 fields, found 2"]);
    assert_invalid("a,b,c\n1,2\n3,4,5\n6,7,8\n", &["line 2", "found 2"]);
    assert_invalid("1,2\n3,4,5\n6,7,8\n", &["line 1", "expected 3 fields, found 2"]);
    assert_invalid("a,b\n1.5,2,3\n4,5,6\n", &["line 2", "expected 2"]);
    assert_invalid("a,b\n\"1,2\n3,4\n", &["line 2"]);
}

#[test]
fn rows_that_are_not_data_are_named() {
    assert_invalid("day,a\nMon,1\nTue,2\nTotal,3\n", &["line 4", "totals"]);
    assert_invalid("a,b\n", &["no rows"]);
    assert_invalid("", &["no rows"]);
    assert_invalid("PK\x03\x04\0\0", &["not a text table"]);
}

#[test]
fn a_fit_rejects_what_its_precision_cannot_hold() {
    let directory = TestDirectory::new();
    directory
        .write_file("t.csv", "a,b\n1,2\n3,-inf\n")
        .assert_fails_with("complete t.csv", &["line 3, column 2", "infinite"]);
    directory
        .write_file("t.csv", "a,b\n1e300,2\n")
        .assert_fails_with("complete t.csv --precision f32", &["line 2", "f64"]);
}

#[test]
fn predictors_need_full_rows_and_as_many_as_the_responses() {
    let directory = TestDirectory::new();
    directory.write_file("x.csv", "a,b\n1,2\n3,5\n4,4\n").write_file("y.csv", "y\n1\n2\n");
    directory.assert_fails_with("regress x.csv y.csv", &["x.csv has 3 rows", "y.csv has 2"]);
    directory
        .write_file("x.csv", "a,b\n1,2\n3,\n")
        .assert_fails_with("regress x.csv y.csv", &["x.csv, line 3, column 2", "missing"]);
    directory.assert_fails_with("regress absent.csv y.csv", &["absent.csv"]);
}

#[test]
fn invalid_indices_are_rejected() {
    for index in ["", "1.5"] {
        let directory = TestDirectory::new();
        directory.write_file("t.csv", format!("row,col,value\n0,0,1\n1,{index},2\n1,1,3\n"));
        directory
            .assert_fails_with("complete t.csv --triplets", &["t.csv, line 3, column 2", "index"]);
    }
}

#[test]
fn invalid_arrays_are_rejected() {
    let cases = [
        ("<f8", "1000000000, 1000000", "the file holds 16"),
        ("<f8", "4294967296, 4294967296", "the file holds 16"),
        ("<f8", "-1, 2", "invalid .npy header"),
        ("<f8", "1000000000000, 0", "not a table"),
        ("<f8", "", "not a table"),
        ("<f8", "1, 1, 2", "two dimensions"),
        ("<c16", "1, 1", "<c16"),
        ("|O", "2,", "|O"),
    ];
    for (item, shape, cause) in cases {
        let directory = TestDirectory::new();
        directory
            .write_file("t.npy", encode_npy(item, "False", shape, [0; 16]))
            .assert_fails_with("complete t.npy", &["t.npy", cause]);
    }
}
