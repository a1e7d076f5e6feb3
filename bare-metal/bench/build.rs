fn main() {
    println!("cargo::rustc-link-arg=-Tboard.x");
}
