//! The start-up code alone, whose size is subtracted from that of the other `flash_` programs.
#![no_std]
#![no_main]

#[board::entry]
fn main() -> ! {
    bench::exit_emulator()
}
