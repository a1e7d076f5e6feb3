//! The whole interface in `f64`.
#![no_std]
#![no_main]

proof::program!(f64);
