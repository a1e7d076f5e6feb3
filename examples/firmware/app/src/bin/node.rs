//! The node on a board: static memory, and a log through `defmt`.
#![no_std]
#![no_main]

// Linked for the logger and its critical section. On a real board, use `defmt-rtt`.
#[cfg(target_arch = "arm")]
use cortex_m as _;
use defmt_semihosting as _;
#[cfg(target_arch = "riscv32")]
use riscv as _;

use static_cell::ConstStaticCell;
use thinrank::{Need, Storage};

/// The soft-float Arm target here is a Cortex-M0 with 16 KiB of RAM.
const CHANNELS: usize = if cfg!(target_abi = "eabi") { 8 } else { 32 };
const NEED: Need = app::need(CHANNELS);
const _: () = assert!(NEED.bytes::<f32>() <= 16 * 1024);
const PAGE_BYTES: usize = app::tracker_shape(CHANNELS).saved_len::<f32>(&[]);

static MEMORY: ConstStaticCell<Storage<f32, { NEED.reals }, { NEED.indices }>> =
    ConstStaticCell::new(Storage::new());
static FLASH_PAGE: ConstStaticCell<[u8; PAGE_BYTES]> = ConstStaticCell::new([0; PAGE_BYTES]);

#[board::entry]
fn main() -> ! {
    let log = |event| defmt::info!("{}", event);
    if let Err(error) = app::run_node(CHANNELS, MEMORY.take().workspace(), FLASH_PAGE.take(), log) {
        defmt::error!("{}", error);
        semihosting::process::exit(1);
    }
    semihosting::process::exit(0)
}
