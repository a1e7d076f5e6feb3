//! SIGINT, SIGTERM and SIGHUP end a live input as its end of file would, so that its results are
//! kept. They abort any other run, and remove its staged files.

use std::sync::mpsc::channel;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::io::{is_live_input_stopped, remove_staged_files, stop_live_input};

/// The bit mask of the signals that the parent process set to be ignored, as `nohup` does. It is
/// empty on systems without `/proc`.
fn read_ignored_mask() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

fn handle_signal(signal: i32) {
    // A closing terminal sends SIGHUP twice, from the shell and from the kernel.
    let is_repeated_hangup = signal == SIGHUP && is_live_input_stopped();
    if !is_repeated_hangup && !stop_live_input() {
        remove_staged_files();
        let _ = emulate_default_handler(signal);
    }
}

/// If no thread can be started, the signals keep their default actions.
pub fn install_handlers() -> std::io::Result<()> {
    let (sender, receiver) = channel::<Signals>();
    let wait = move || receiver.recv().map(|mut signals| signals.forever().for_each(handle_signal));
    if std::thread::Builder::new().spawn(wait).is_ok() {
        let ignored_mask = read_ignored_mask().unwrap_or(0);
        let is_handled = |signal: &i32| ignored_mask >> (signal - 1) & 1 == 0;
        let _ =
            sender.send(Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_handled))?);
    }
    Ok(())
}
