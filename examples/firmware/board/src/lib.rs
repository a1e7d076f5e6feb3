//! The `#[entry]` attribute of whichever runtime the target needs. Link with `-Tboard.x`.
#![no_std]

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;

// AArch64 has no runtime here: this enables the SIMD unit and calls an unmangled `main`.
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(
    ".global _start",
    "_start:",
    "mov x0, #(3 << 20)",
    "msr cpacr_el1, x0",
    "isb",
    "ldr x0, =_stack_start",
    "mov sp, x0",
    "b main",
);
