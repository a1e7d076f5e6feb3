//! What the reader skipped, repaired or inferred, for standard error and the report.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::format::{format_list, log_info, sanitize_text};

/// The maximum number of line numbers in the report, for each note.
const MAX_RECORDED_LINES: usize = 1000;
const MAX_PRINTED_LINES: usize = 5;

struct Note {
    /// A stable identifier, for programs that read the report.
    kind: &'static str,
    message: String,
    count: usize,
    lines: Vec<u64>,
}

/// The notes on one file. Clones share them.
#[derive(Clone, Default)]
pub struct Notes(Rc<RefCell<Vec<Note>>>);

impl Notes {
    /// Adds a statement about the whole file.
    pub fn add(&self, kind: &'static str, message: String) {
        self.0.borrow_mut().push(Note { kind, message, count: 1, lines: Vec::new() });
    }

    /// Counts an occurrence on `line`. The first of its kind gives the message.
    pub fn add_line(&self, kind: &'static str, line: u64, message: impl FnOnce() -> String) {
        let mut notes = self.0.borrow_mut();
        let Some(note) = notes.iter_mut().find(|note| note.kind == kind) else {
            return notes.push(Note { kind, message: message(), count: 1, lines: vec![line] });
        };
        note.count += 1;
        if note.lines.len() < MAX_RECORDED_LINES {
            note.lines.push(line);
        }
    }

    /// Prints one line for each note.
    pub fn log(&self, file_name: &str) {
        for Note { message, count, lines, .. } in self.0.borrow().iter() {
            let numbers = || lines.iter().take(MAX_PRINTED_LINES).map(u64::to_string);
            let location = match lines.len() {
                0 => String::new(),
                1 => format!(", line {}", lines[0]),
                2..=MAX_PRINTED_LINES => {
                    format!(", lines {}", format_list(numbers(), MAX_PRINTED_LINES))
                }
                _ => format!(", {count} lines ({}, …)", numbers().collect::<Vec<_>>().join(", ")),
            };
            log_info!("{}", sanitize_text(&format!("{file_name}{location}: {message}.")));
        }
    }

    pub fn to_json(&self, file_name: &str) -> Vec<Value> {
        let to_json = |Note { kind, message, count, lines }: &Note| json!({"file": file_name, "kind": kind, "message": message, "count": count, "lines": lines});
        self.0.borrow().iter().map(to_json).collect()
    }
}
