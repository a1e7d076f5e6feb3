//! A negative control, which must not build.
#![no_std]
#![no_main]

extern crate alloc;

use proof::{force_evaluation, opaque_value};

#[board::entry]
fn main() -> ! {
    loop {
        force_evaluation(|| alloc::boxed::Box::new(opaque_value::<f32>()));
    }
}
