//! Trims the binary's start-up, which is most of the time that a small input takes.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let static_crt =
        var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !static_crt {
        // With the unwinder linked in, there is one library fewer to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
