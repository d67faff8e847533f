//! Planted failures: first on described kernels, then through nvcc and cuobjdump.

use super::dump::LaunchBounds;
use super::*;

fn sound_kernel() -> Kernel {
    Kernel {
        name: "copy_f32".into(),
        architecture: "sm_80".into(),
        registers: 32,
        bounds: Some(LaunchBounds { threads: 256, blocks: 8 }),
        instructions: vec!["LDG.E.128 R4, [R2.64]".into(), "STG.E [R2.64], R4".into()],
        ..Kernel::default()
    }
}

#[track_caller]
fn check(kernel: Kernel, source: &str, expected: &[&str]) {
    let failures = check_module(&[kernel], &declarations::parse(source).unwrap());
    assert_eq!(failures.len(), expected.len(), "{failures:?}");
    for (failure, expected) in failures.iter().zip(expected) {
        assert!(failure.contains(expected), "{failure}");
    }
}

const WIDE_LOAD: &str = r"// sass copy_*: LDG\.E\.128 && STG";

#[test]
fn a_sound_kernel_passes() {
    check(sound_kernel(), WIDE_LOAD, &[]);
}

#[test]
fn each_resource_can_break_the_occupancy() {
    let bounds = |threads, blocks| Some(LaunchBounds { threads, blocks });
    check(Kernel { registers: 33, ..sound_kernel() }, WIDE_LOAD, &["only 6 fit"]);
    check(Kernel { bounds: bounds(512, 8), ..sound_kernel() }, WIDE_LOAD, &["only 4 fit"]);
    check(Kernel { bounds: bounds(32, 64), ..sound_kernel() }, WIDE_LOAD, &["only 32 fit"]);
    check(Kernel { shared_bytes: 19968, ..sound_kernel() }, WIDE_LOAD, &[]);
    check(Kernel { shared_bytes: 19969, ..sound_kernel() }, WIDE_LOAD, &["only 7 fit"]);
    let dynamic = format!("{WIDE_LOAD}\n// dynamic-shared copy_f??: 28160");
    check(sound_kernel(), &dynamic, &["only 5 fit"]);
    check(Kernel { architecture: "sm_90a".into(), ..sound_kernel() }, &dynamic, &[]);
}

#[test]
fn warps_are_counted_in_99_kib_whatever_the_architecture() {
    let four_warps =
        || Kernel { bounds: Some(LaunchBounds { threads: 128, blocks: 2 }), ..sound_kernel() };
    let source =
        |bytes| format!("{WIDE_LOAD}\n// warps copy_*: 8\n// dynamic-shared copy_*: {bytes}");
    check(four_warps(), &source(49 << 10), &[]);
    check(four_warps(), &source(50 << 10), &["keeps 4 warps resident"]);
}

#[test]
fn a_line_may_be_for_one_architecture() {
    let source = format!("{WIDE_LOAD}\n// sass copy_*@sm_89: QMMA");
    check(sound_kernel(), &source, &[]);
    check(Kernel { architecture: "sm_89".into(), ..sound_kernel() }, &source, &["QMMA"]);
}

#[test]
fn every_line_that_names_a_kernel_applies() {
    let source = format!("{WIDE_LOAD}\n// sass *_f32: STG && HMMA");
    check(sound_kernel(), &source, &["no instruction like `HMMA`"]);
}

#[test]
fn a_loop_that_is_too_long_or_waits_too_often_fails() {
    let code = ["LDG.E.128 R4, [R2.64]", "LDG.E R8, [R4.64]", "@P0 BRA 0x0", "STG.E [R2.64], R8"];
    for (line, expected) in [
        ("loop copy_*: LDG, 3 instructions, 2 round trips", &[][..]),
        ("loop copy_*: LDG, 2 instructions, 2 round trips", &["up to 3 instructions"]),
        ("loop copy_*: LDG, 3 instructions, 1 round trip", &["and 2 round trips"]),
        ("loop copy_*: STG, 3 instructions, 1 round trip", &["has no loop"]),
        ("together copy_*: 128", &[]),
        ("together copy_*: LDG", &["in 2 round trips"]),
    ] {
        let kernel = Kernel { instructions: code.map(String::from).into(), ..sound_kernel() };
        check(kernel, &format!("{WIDE_LOAD}\n// {line}"), expected);
    }
}

#[test]
fn kernels_and_lines_must_find_each_other() {
    check(sound_kernel(), "// sass copy: LDG", &["has no `// sass", "named like `copy`"]);
}

#[test]
fn a_malformed_line_is_refused_by_number() {
    for line in
        ["// sass a: LDG &&", "// sass a: LDG(", "// dynamic-shared a: much", "// loop a: LDG, 9"]
    {
        let error = declarations::parse(&format!("\n{line}")).err().unwrap();
        assert_eq!(error.to_string(), "line 2");
    }
}

#[cfg(feature = "cuda")]
#[test]
fn failures_planted_in_real_machine_code_are_found() {
    let toolkit = Toolkit::set_up().unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("planted");
    let out = tempfile::tempdir().unwrap();
    let recipe = toolkit.recipe().architectures("sm_80,sm_90a").modules(folder);
    let fatbin = recipe.build(out.path()).unwrap().remove(0);
    let kernels = dump::kernels(&toolkit.cuobjdump().unwrap(), &fatbin).unwrap();
    let declarations = declarations::parse(&fs::read_to_string(fatbin.source()).unwrap()).unwrap();

    let failures = check_module(&kernels, &declarations);
    let expected = [
        ("local_array", "spills or keeps 1024 bytes"),
        ("narrow_load", "has no instruction like"),
        ("no_bounds", "lacks __launch_bounds__"),
        ("shared_heavy", "is designed for 8 blocks of 256 threads"),
    ];
    let expected = expected.iter().flat_map(|(kernel, cause)| {
        ["sm_80", "sm_90a"].map(|architecture| format!("{kernel} on {architecture} {cause}"))
    });
    assert_eq!(failures.len(), expected.clone().count(), "{failures:#?}");
    for (failure, expected) in failures.iter().zip(expected) {
        assert!(failure.starts_with(&expected), "{failure}");
    }
    for kernel in kernels.iter().filter(|kernel| kernel.name == "shared_heavy") {
        assert_eq!(kernel.shared_bytes, 40 * 1024, "{}", kernel.architecture);
    }
}

#[cfg(feature = "cuda")]
#[test]
fn a_module_for_hopper_is_left_out_of_other_builds_and_fails_if_serialised() {
    // The sums are read while the first product may still be running.
    const SOURCE: &str = r#"
// architecture: sm_90a
extern "C" __global__ void early_read(float* out, unsigned long long tile) {
  float a = out[0], b = out[1], c = out[2], d = out[3];
  asm volatile("wgmma.fence.sync.aligned;");
  for (int step = 0; step < 2; ++step) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(tile));
    a *= b;
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  out[0] = a + b + c + d;
}"#;
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    fs::write(folder.path().join("early.cu"), SOURCE).unwrap();
    let recipe = Toolkit::set_up().unwrap().recipe().modules(folder.path());

    assert!(recipe.clone().architectures("sm_80,sm_90").build(&out).unwrap().is_empty());
    assert!(fs::read(out.join("early.fatbin")).unwrap().is_empty());
    let error = recipe.architectures("sm_80,sm_90a").build(&out).unwrap_err().to_string();
    assert!(error.contains("instructions are serialized"), "{error}");
}
