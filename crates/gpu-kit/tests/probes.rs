//! A wrapper without a probe would leave its model unchecked on a card.

use std::fs;
use std::path::Path;

#[test]
fn every_ptx_wrapper_has_a_probe() {
    let probes = [
        include_str!("../probes/probes.cu"),
        include_str!("../probes/probes_ada.cu"),
        include_str!("../probes/probes_hopper.cu"),
    ]
    .concat();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../kernels-cuda/cuda/ptx");
    let mut wrappers = Vec::new();
    for header in fs::read_dir(folder).unwrap() {
        let source = fs::read_to_string(header.unwrap().path()).unwrap();
        // What is in `detail` is reached only through the wrappers.
        let source = match source.rsplit_once("namespace detail") {
            Some((_, rest)) => rest,
            None if source.contains("namespace sparse::ptx::detail") => continue,
            None => &source,
        };
        // Models are host functions, so only the wrappers are marked `__device__`.
        for declaration in source.split("__device__").skip(1) {
            let head = declaration.split('(').next().unwrap();
            wrappers.push(head.split_whitespace().last().unwrap().to_owned());
        }
    }
    assert!(wrappers.contains(&"ldmatrix".to_owned()), "{wrappers:?}");
    wrappers
        .retain(|name| !["(", "<"].iter().any(|next| probes.contains(&format!("{name}{next}"))));
    assert!(wrappers.is_empty(), "no file of gpu-kit/probes calls {wrappers:?}");
}
