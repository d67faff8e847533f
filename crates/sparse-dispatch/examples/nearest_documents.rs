//! Finds each document's nearest neighbours by the cosine of their TF-IDF vectors.
//!
//! Give it `--file` and a text with a document on each line, or else it uses a few of its own.

use std::collections::HashMap;
use std::error::Error;

use sparse_dispatch::{Coo, Cpu, multiply_top};

const OWN: &str = "\
the cat sleeps on the warm mat
the bank raised its interest rates
a cat and a kitten share the mat
rain is forecast for the weekend
interest rates at the central bank
the weekend forecast says more rain";

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().skip_while(|argument| argument != "--file").nth(1);
    let text = path.as_ref().map_or(Ok(OWN.into()), std::fs::read_to_string)?;
    let (documents, mut words, mut entries) =
        (Vec::from_iter(text.lines()), HashMap::new(), Vec::new());
    for (row, document) in documents.iter().enumerate() {
        for word in
            document.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
        {
            let next = words.len();
            entries.push((row, *words.entry(word.to_lowercase()).or_insert(next), 1.0));
        }
    }
    // Repeated words add up to their counts.
    let mut vectors = Coo::from_triplets((documents.len(), words.len()), entries)?.to_csr()?;
    let mut uses = vec![0.0; words.len()];
    vectors.pattern().columns().iter().for_each(|&word| uses[word as usize] += 1.0);
    vectors.scale_columns(&Vec::from_iter(
        uses.iter().map(|uses| (1.0 + documents.len() as f32 / uses).ln()),
    ))?;
    let norm = |row| vectors.row(row).1.iter().map(|value| value * value).sum::<f32>().sqrt();
    vectors.scale_rows(&Vec::from_iter((0..documents.len()).map(|row| norm(row).recip())))?;

    // A document is its own nearest, so ask for two.
    let nearest = multiply_top(&Cpu::new(), &vectors, &vectors.view().transposed(), 2, Some(0.1))?;
    let pairs = Vec::from_iter(nearest.triplets().filter(|(row, col, _)| row != col));
    for &(row, col, cosine) in pairs.iter().take(20) {
        println!("{cosine:.2}  {:?} is like {:?}", documents[row], documents[col]);
    }
    assert!(path.is_some() || pairs.iter().map(|pair| pair.1).eq([2, 4, 0, 5, 1, 3]));
    Ok(())
}
