//! Combines the target's memory map and its runtime's linker script into `board.x`.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let (memory_map, runtime_script) = match env::var("TARGET").unwrap_or_default().as_str() {
        "thumbv7em-none-eabihf" => ("mps2-an386", "INCLUDE link.x"),
        "thumbv6m-none-eabi" => ("microbit", "INCLUDE link.x"),
        "thumbv8m.main-none-eabihf" => ("mps3-an547", "INCLUDE link.x"),
        "riscv32imafc-unknown-none-elf" => ("riscv-virt", "INCLUDE memory.x\nINCLUDE link.x"),
        "aarch64-unknown-none" => ("aarch64-virt", "INCLUDE memory.x"),
        _ => return Ok(()),
    };
    // `measure` runs Cortex-M0 code on a board with more RAM.
    let memory_map = env::var("BOARD").unwrap_or(memory_map.into());
    println!("cargo::rerun-if-env-changed=BOARD");
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::copy(format!("memory/{memory_map}.x"), output_directory.join("memory.x"))?;
    fs::write(output_directory.join("board.x"), runtime_script)?;
    println!("cargo::rustc-link-search={}", output_directory.display());
    println!("cargo::rerun-if-changed=memory");
    Ok(())
}
