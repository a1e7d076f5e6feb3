//! Includes the calls that `prove` generates. Without `INTERFACE` the programs call nothing.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rustc-link-arg=-Tboard.x");
    println!("cargo::rerun-if-env-changed=INTERFACE");
    println!("cargo::rerun-if-env-changed=ALLOW_PANICS");
    if env::var_os("ALLOW_PANICS").is_some() {
        println!("cargo::rustc-link-arg=--defsym=a_panic_is_reachable=DefaultHandler_");
    }
    let calls = match env::var("INTERFACE") {
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            fs::read_to_string(path)?
        }
        Err(_) => "fn reference_all_entries() {}".into(),
    };
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("calls.rs"), calls)
}
