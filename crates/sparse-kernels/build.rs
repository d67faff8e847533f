//! Compiles the kernels into `OUT_DIR`, for the library to embed.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    {
        let out_dir = std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
        if let Err(error) = kernels_cuda::build_for_cargo(out_dir.as_ref()) {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }
}
