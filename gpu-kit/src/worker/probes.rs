//! Holds the card's PTX instructions to what their models gave when the kit was built.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use gpu_kit::{MODELS_FILE, Outcome, PROBES_FILE, Record, Side, kit_dir};
use sparse_dispatch::Cuda;

use crate::Worker;
use crate::driver::{address, check, sys};

const SOURCE: &str = include_str!("../../probes/probes.cu");
/// These three mirror the source.
const LANES: u32 = 32;
const WORDS: usize = 1024;
const SHARED_BYTES: u32 = 64 << 10;

pub fn record(cuda: &Cuda) -> Result<()> {
    let module = load()?;
    let names = SOURCE.lines().filter_map(|line| line.strip_prefix("PROBE(")?.split(',').next());
    let outputs = names.map(|name| {
        let words = run(cuda, module, name)?;
        ensure!(words.iter().any(|&word| word != 0), "the probe {name} wrote nothing");
        Ok((name, words))
    });
    println!("{}", serde_json::to_string(&outputs.collect::<Result<BTreeMap<_, _>>>()?)?);
    Ok(())
}

pub fn compare(worker: &Worker) -> Result<()> {
    let models = fs::read(kit_dir()?.join(MODELS_FILE)).context(MODELS_FILE)?;
    let models: BTreeMap<String, Vec<u32>> = serde_json::from_slice(&models)?;
    let module = load()?;
    for (name, model) in models.into_iter().filter(|(name, _)| !worker.skips(name)) {
        Record::Started(name.clone(), Side::Kit).send();
        let found = run(&worker.cuda, module, &name)?;
        Record::Checked(name.clone(), Outcome::of(expect_same(&name, &found, &model))).send();
    }
    Ok(())
}

fn expect_same(name: &str, found: &[u32], model: &[u32]) -> Result<()> {
    let share = WORDS / LANES as usize;
    let wrong = (0..WORDS).filter(|&index| found[index] != model[index]).map(|index| {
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
fn load() -> Result<sys::Handle> {
    let bytes = fs::read(kit_dir()?.join(PROBES_FILE)).context(PROBES_FILE)?;
    let image: &[u128] = bytemuck::pod_collect_to_vec(&bytes).leak();
    let mut module = null_mut();
    // SAFETY: nvcc made the image, which is aligned and never freed.
    check(unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) }, "load the probes")?;
    Ok(module)
}

fn run(cuda: &Cuda, module: sys::Handle, name: &str) -> Result<Vec<u32>> {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<_> = (0..WORDS).map(|_| random.u32(..)).collect();
    let (input, output) = (cuda.upload(&input)?, cuda.zeros::<u32>(WORDS)?);
    let (symbol, mut function) = (CString::new(format!("probe_{name}"))?, null_mut());
    let mut pointers = [address(&input), address(&output)];
    let mut parameters = pointers.each_mut().map(|pointer| std::ptr::from_mut(pointer).cast());
    let (stream, parameters) = (cuda.raw_stream(), parameters.as_mut_ptr());
    let limit = sys::MAX_DYNAMIC_SHARED_SIZE_BYTES;
    // SAFETY: the launch is the one that opens the source, and the download waits for it.
    unsafe {
        check(sys::cuModuleGetFunction(&mut function, module, symbol.as_ptr()), "find a probe")?;
        check(sys::cuFuncSetAttribute(function, limit, SHARED_BYTES as i32), "get shared memory")?;
        let status = sys::cuLaunchKernel(
            function,
            1,
            1,
            1,
            LANES,
            1,
            1,
            SHARED_BYTES,
            stream,
            parameters,
            null_mut(),
        );
        check(status, "launch a probe")?;
    }
    Ok(cuda.download(&output)?)
}
