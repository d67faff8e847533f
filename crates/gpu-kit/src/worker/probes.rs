//! Holds the card's PTX instructions to what their models gave when the kit was built.

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::fs;
use std::ptr::{self, null_mut};

use anyhow::{Context, Result, ensure};
use gpu_kit::{MODELS_FILE, Outcome, PROBES_FILE, Record, Side, kit_dir};
use sparse_dispatch::Cuda;
use sparse_kernels::sys::{self, TensorMap};

use crate::Worker;
use crate::driver::{address, check};

/// These mirror the sources.
const IN_WORDS: usize = 1024;
const SHARED_BYTES: u32 = 64 << 10;
/// A few seconds.
const PATIENCE_CYCLES: i64 = 1 << 32;

/// One source file of probes, and its launch.
struct Family {
    source: &'static str,
    file: &'static str,
    /// The first compute capability that runs it.
    since: (u32, u32),
    is_hopper_only: bool,
    blocks: u32,
    threads: u32,
    /// How many threads give results, and how many words each has.
    givers: usize,
    share: usize,
}

const FAMILIES: [Family; 3] = [
    Family {
        source: include_str!("../../probes/probes.cu"),
        file: PROBES_FILE,
        since: (8, 0),
        is_hopper_only: false,
        blocks: 1,
        threads: 32,
        givers: 32,
        share: 32,
    },
    Family {
        source: include_str!("../../probes/probes_ada.cu"),
        file: "probes_ada.fatbin",
        since: (8, 9),
        is_hopper_only: false,
        blocks: 1,
        threads: 32,
        givers: 32,
        share: 4,
    },
    Family {
        source: include_str!("../../probes/probes_hopper.cu"),
        file: "probes_hopper.fatbin",
        since: (9, 0),
        is_hopper_only: true,
        blocks: 4,
        threads: 384,
        givers: 256,
        share: 8,
    },
];

impl Family {
    fn of(cuda: &Cuda) -> impl Iterator<Item = &'static Self> {
        let card = cuda.info().compute_capability();
        FAMILIES
            .iter()
            .filter(move |own| card == own.since || card > own.since && !own.is_hopper_only)
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.source.lines().filter_map(|line| line.strip_prefix("PROBE(")?.split(',').next())
    }
}

/// Mirrors `Arguments` in `probes_hopper.cu`.
#[repr(C)]
struct HopperArguments {
    maps: [TensorMap; 4],
    input: *mut c_void,
    output: *mut c_void,
    finished_threads: *mut c_void,
    patience: i64,
}

pub fn record(cuda: &Cuda) -> Result<()> {
    let mut outputs = BTreeMap::new();
    for family in Family::of(cuda) {
        let module = load(family)?;
        for name in family.names() {
            let words = run(cuda, family, module, name)?;
            ensure!(words.iter().any(|&word| word != 0), "the probe {name} wrote nothing");
            ensure!(outputs.insert(name, words).is_none(), "two probes are named {name}");
        }
    }
    println!("{}", serde_json::to_string(&outputs)?);
    Ok(())
}

pub fn compare(worker: &Worker) -> Result<()> {
    let models = fs::read(kit_dir()?.join(MODELS_FILE)).context(MODELS_FILE)?;
    let models: BTreeMap<String, Vec<u32>> = serde_json::from_slice(&models)?;
    for family in Family::of(&worker.cuda) {
        let module = load(family)?;
        for name in family.names().filter(|name| !worker.skips(name)) {
            let model = models.get(name).with_context(|| format!("{MODELS_FILE} lacks {name}"))?;
            Record::Started(name.into(), Side::Kit).send();
            let found = run(&worker.cuda, family, module, name)?;
            let outcome = Outcome::of(expect_same(name, family.share, &found, model));
            Record::Checked(name.into(), outcome).send();
        }
    }
    Ok(())
}

fn expect_same(name: &str, share: usize, found: &[u32], model: &[u32]) -> Result<()> {
    let wrong = (0..found.len()).filter(|&index| found[index] != model[index]).map(|index| {
        let (lane, word, found, model) = (index / share, index % share, found[index], model[index]);
        format!("word {word} of lane {lane} is {found:#010x}, but the model's is {model:#010x}")
    });
    let wrong: Vec<_> = wrong.collect();
    // All of them go to the log, where they may show what the card does instead.
    wrong.iter().for_each(|line| eprintln!("{name}: {line}"));
    ensure!(wrong.is_empty(), "{} words differ; {}", wrong.len(), wrong[0]);
    Ok(())
}

/// The module stays loaded for the rest of the process.
fn load(family: &Family) -> Result<sys::Handle> {
    let bytes = fs::read(kit_dir()?.join(family.file)).context(family.file)?;
    let image: &[u128] = bytemuck::pod_collect_to_vec(&bytes).leak();
    let mut module = null_mut();
    // SAFETY: nvcc made the image, which is aligned and never freed.
    check(unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) }, "load the probes")?;
    Ok(module)
}

fn run(cuda: &Cuda, family: &Family, module: sys::Handle, name: &str) -> Result<Vec<u32>> {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<_> = (0..IN_WORDS).map(|_| random.u32(..)).collect();
    let (input, output) =
        (cuda.upload_plain(&input)?, cuda.zeros_plain::<u32>(family.givers * family.share)?);
    let (symbol, mut function) = (CString::new(format!("probe_{name}"))?, null_mut());
    let mut pointers = [address(&input), address(&output)];
    let mut parameters = pointers.each_mut().map(|pointer| ptr::from_mut(pointer).cast());
    let finished_threads = cuda.zeros_plain::<u32>(1)?;
    let mut hopper = HopperArguments {
        maps: Default::default(),
        input: address(&input),
        output: address(&output),
        finished_threads: address(&finished_threads),
        patience: if cuda.info().is_emulated() { 0 } else { PATIENCE_CYCLES },
    };
    if family.is_hopper_only {
        for (swizzle, map) in (0..).zip(&mut hopper.maps) {
            *map =
                TensorMap::new(hopper.input as u64, 2, [60, 30], 128, [8 << swizzle, 8], swizzle)?;
        }
        parameters[0] = ptr::from_mut(&mut hopper).cast();
    }
    let (stream, parameters) = (cuda.raw_stream(), parameters.as_mut_ptr());
    let limit = sys::MAX_DYNAMIC_SHARED_BYTES;
    // SAFETY: the launch is the one that opens the source, and the download waits for it.
    unsafe {
        check(sys::cuModuleGetFunction(&mut function, module, symbol.as_ptr()), "find a probe")?;
        check(sys::cuFuncSetAttribute(function, limit, SHARED_BYTES as i32), "get shared memory")?;
        let status = sys::cuLaunchKernel(
            function,
            family.blocks,
            1,
            1,
            family.threads,
            1,
            1,
            SHARED_BYTES,
            stream,
            parameters,
            null_mut(),
        );
        check(status, "launch a probe")?;
    }
    Ok(cuda.download_plain(&output)?)
}
