//! The whole interface in `f32`.
#![no_std]
#![no_main]

proof::program!(f32);
