//! A negative control, which must not link: an out-of-range row is empty, so `[0]` can panic.
#![no_std]
#![no_main]

use proof::{force_evaluation, opaque_value};

#[board::entry]
fn main() -> ! {
    loop {
        force_evaluation(|| opaque_value::<thinrank::Mat<f32>>().row(opaque_value())[0]);
    }
}
