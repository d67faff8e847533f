//! Decisions that are saved and given back.

use insta::assert_snapshot;
use rayon::prelude::*;
use sparse_cpu::CpuMatrix;
use sparse_dispatch::{
    Activation, Backend, Bsr, Coo, Cpu, Csr, Decision, DenseLayout, DenseMut, DenseRef, Error,
    Format, OperandError, Plan, PlanOptions, Product, Sampler, Stats, TwoFour, bf16, select,
};

use crate::{arrowhead, product, stencil, two_threads};

#[test]
fn a_saved_decision_is_repeated_without_a_search() {
    let plan = |options| Plan::new(&two_threads(), stencil(4000), options).unwrap();
    let unlikely = plan(PlanOptions::new().format(Format::Csr5));
    let saved: Decision =
        serde_json::from_str(&serde_json::to_string(unlikely.decision()).unwrap()).unwrap();
    let repeated = plan(PlanOptions::new().tune(true).decision(saved));
    assert_eq!(
        (repeated.decision(), product(&repeated)),
        (unlikely.decision(), product(&unlikely))
    );
}

/// What the first release wrote. Every later one must read it.
const VERSION_1: &str = r#"{"version":1,"format":"csr5","kernel":"csr5-8x16","reason":"it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)","made_for":"4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu"}"#;

#[test]
fn a_version_1_decision_is_repeated_and_says_what_it_lacks() {
    let plan = |options| Plan::new(&two_threads(), stencil(4000), options).unwrap();
    let repeated = plan(PlanOptions::new().decision(serde_json::from_str(VERSION_1).unwrap()));
    assert_snapshot!(repeated.decision(), @"csr5 (csr5-8x16): the saved decision did not record its threads or hardware, so the bits may differ from its plan's; it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)");
    let again = plan(PlanOptions::new().decision(repeated.decision().clone()));
    assert_snapshot!(again.decision(), @"csr5 (csr5-8x16): it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)");
}

#[test]
fn a_version_1_decision_for_e4m3_is_repeated_on_the_kernel_that_has_that_type_now() {
    let text = r#"{"version":1,"format":"2:4","kernel":"2:4-8bit","reason":"saved","made_for":"1 x 4 2:4 with 2 entries of e4m3 and up to 2 a row, a vector, on cpu"}"#;
    let a = TwoFour::new((1, 4), vec![0b0011], vec![sparse_dispatch::E4m3::default(); 2]).unwrap();
    let options = PlanOptions::new().decision(serde_json::from_str(text).unwrap());
    assert_snapshot!(Plan::new(&two_threads(), a, options).unwrap().decision(), @"2:4 (2:4-narrow): the saved decision did not record its threads or hardware, so the bits may differ from its plan's; saved");
}

#[test]
fn a_decision_for_other_threads_or_instructions_is_stale() {
    let plan = |cpu: &Cpu, options| Plan::new(cpu, stencil(400), options).unwrap();
    let saved = plan(&two_threads(), PlanOptions::new()).decision().clone();
    let mut others = two_threads().each_instruction_set().split_off(1);
    others.extend([1, 3].map(|threads| Cpu::new().with_threads(threads).unwrap()));
    for cpu in others {
        let plan = plan(&cpu, PlanOptions::new().decision(saved.clone()));
        let note = "the saved decision is stale (it was made for 2 threads with ";
        assert!(plan.decision().reason().starts_with(note), "{}", plan.decision());
    }
}

#[test]
fn a_saved_decision_repeats_the_kernel_and_the_bits_for_every_x() {
    let size = 600;
    let results = |plan: &Plan<f32>| {
        let layouts = [1, 2, 4, 8, 32].into_iter().flat_map(|width| {
            [DenseLayout::row_major(size, width), DenseLayout::col_major(size, width)]
        });
        let result = |layout: DenseLayout| {
            let x: Vec<_> = (0..size * layout.cols()).map(|index| (index as f32).sin()).collect();
            let mut y = vec![0.0; x.len()];
            let (x, mut view) =
                (DenseRef::new(&x, layout).unwrap(), DenseMut::new(&mut y, layout).unwrap());
            let product = Product::new(&x, &mut view);
            let kernel = plan.decision_for(&product).kernel().to_owned();
            plan.multiply(product).unwrap();
            (kernel, y)
        };
        layouts.map(result).collect::<Vec<_>>()
    };
    let (new, wide) = (PlanOptions::new, PlanOptions::new().expected_width(32));
    for a in [stencil(size), arrowhead(size)] {
        let plan = |options| Plan::new(&two_threads(), a.clone(), options).unwrap();
        for (first, later) in [
            (new(), new()),
            (new(), new().expected_runs(1)),
            (new().expected_runs(1), new()),
            (new().tune(true), new()),
            (new().format(Format::Sell), new()),
            (new().kernel("csr-simd"), new()),
            (wide.clone().format(Format::Bsr(4)), wide.clone()),
        ] {
            let original = plan(first);
            let text = serde_json::to_string(original.decision()).unwrap();
            let repeated = plan(later.decision(serde_json::from_str(&text).unwrap()));
            assert_eq!(repeated.decision(), original.decision());
            assert!(results(&repeated) == results(&original), "{text}");
        }
    }
}

/// The text is what version 2 writes. Every later version must read it.
#[test]
fn a_stale_decision_is_planned_afresh_and_says_so() {
    let text = r#"{"version":2,"format":"csr","kernel":"csr-simd","reason":"saved",
"made_for":"4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu",
"hardware":"2 threads with SIMD","release":"RELEASE",
"routes":{"kernels":[["csr","csr-simd"]],"by_kind":[TURNS]}}"#;
    let text = &(text.replace("SIMD", two_threads().instruction_set()))
        .replace("RELEASE", env!("CARGO_PKG_VERSION"))
        .replace("TURNS", &["[0,0]"; 23].join(","));
    let says = |text: &str, options: PlanOptions| {
        let options = options.decision(serde_json::from_str(text).unwrap());
        let plan = Plan::new(&two_threads(), stencil(4000), options).unwrap();
        format!(
            "{}: {}",
            plan.decision().format(),
            plan.decision().reason().split(';').next().unwrap()
        )
    };
    let forced = Plan::new(&two_threads(), stencil(4000), PlanOptions::new().kernel("csr-simd"));
    let mut written = serde_json::to_value(forced.unwrap().decision()).unwrap();
    written["reason"] = "saved".into();
    assert_eq!(written, serde_json::from_str::<serde_json::Value>(text).unwrap());
    let edited = |from, to| says(&text.replace(from, to), PlanOptions::new());
    assert_snapshot!(says(text, PlanOptions::new()), @"csr: saved");
    assert_snapshot!(edited(":2,", ":9,\"later\":[],"), @"sell: the saved decision is stale (it has version 9, not 2), so this was planned afresh");
    assert_snapshot!(edited("\"version\":2,", ""), @"sell: the saved decision is stale (it has version 0, not 2), so this was planned afresh");
    assert_snapshot!(edited(env!("CARGO_PKG_VERSION"), "0.0.1"), @"csr: the saved decision was made by release 0.0.1, so the bits may differ from its plan's");
    for damage in ["[[0,7],", "["] {
        assert_eq!(
            edited("[[0,0],", damage),
            "sell: the saved decision is stale (its routes are damaged), so this was planned afresh"
        );
    }
    assert_snapshot!(edited("cpu", "NVIDIA H100"), @"sell: the saved decision is stale (it was made for 4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on NVIDIA H100), so this was planned afresh");
    assert_snapshot!(edited("csr-simd", "csr-gone"), @"sell: the saved decision is stale (csr-gone on csr is not on offer), so this was planned afresh");
    assert_snapshot!(says(&text.replace("\"csr\"", "\"2:4\"").replace("csr-simd", "2:4-wide"), PlanOptions::new()), @"sell: the saved decision is stale (the matrix is not 2:4: row 0 has 3 entries in group 0 (columns 0 to 3)), so this was planned afresh");
    assert_snapshot!(says(text, PlanOptions::new().format(Format::Ell)), @"ell: the saved decision is stale (csr-simd on csr is not on offer), so this was planned afresh");
    assert_snapshot!(says(text, PlanOptions::new().expected_width(32)), @"csr: the saved decision is stale (it was made for 4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu), so this was planned afresh");
}

#[test]
fn a_fresh_decision_forgets_that_it_replaced_a_stale_one() {
    let plan = |size, options| Plan::new(&two_threads(), stencil(size), options).unwrap();
    let again = |size, earlier: Plan<f32>| {
        plan(size, PlanOptions::new().decision(earlier.decision().clone()))
    };
    let afresh = again(4000, plan(100, PlanOptions::new()));
    assert!(afresh.decision().reason().contains("stale"));
    assert_eq!(again(4000, afresh).decision(), plan(4000, PlanOptions::new()).decision());
}

#[test]
fn a_saved_format_that_is_refused_is_planned_afresh() {
    let size = 10_000;
    let plan = |options| Plan::new(&two_threads(), arrowhead(size), options).unwrap();
    let text =
        serde_json::to_string(plan(PlanOptions::new().kernel("csr-simd")).decision()).unwrap();
    let text = text.replace("\"csr\"", "\"ell\"").replace("csr-simd", "ell-8");
    let afresh = plan(PlanOptions::new().decision(serde_json::from_str(&text).unwrap()));
    assert!(afresh.decision().reason().contains("stale (ell would pad"), "{}", afresh.decision());
}

