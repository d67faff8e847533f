//! The kernels and formats that the caller's options leave to choose among.

use sparse_format::Format;

use crate::{Error, Kernel, PlanOptions, Result, Stats, Target};

/// A kernel, and a format that it runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub kernel: Kernel,
    pub format: Format,
}

/// At least one offer.
pub(super) fn offers(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Vec<Offer>> {
    let formats = options.format.map_or_else(|| natural_formats(stats), |format| vec![format]);
    let kernels = allowed_kernels(target, options)?;
    let mut offers = offers_in(&formats, stats, &kernels);
    if offers.is_empty() && options.format.is_none() {
        let own = kernels.iter().map(|&kernel| Offer { kernel, format: kernel.format() });
        offers.extend(own.filter(|offer| stats.suits(offer.kernel, offer.format)));
        // The last that was refused stays, so that the caller hears why.
        if offers.iter().any(|offer| !stats.refused.contains(&offer.format)) {
            offers.retain(|offer| !stats.refused.contains(&offer.format));
        }
    }
    if offers.is_empty() {
        let named = options.kernel.as_ref().map(|_| kernels[0].format());
        let format = options.format.or(named).unwrap_or(stats.format());
        return Err(match (stats.dtype(), stats.input) {
            (dtype, input) if dtype == input => Error::NoKernelFits { format, dtype },
            (dtype, input) => Error::NoKernelMixes { format, dtype, input },
        });
    }
    Ok(offers)
}

/// The offers of these formats, of which there may be none.
pub(crate) fn offers_in(formats: &[Format], stats: &Stats, kernels: &[Kernel]) -> Vec<Offer> {
    let of_format = |&format| kernels.iter().map(move |&kernel| Offer { kernel, format });
    let fits = |offer: &Offer| stats.suits(offer.kernel, offer.format);
    formats.iter().flat_map(of_format).filter(fits).collect()
}

/// The formats that the planner may choose unasked. A structured matrix keeps its own, in which new
/// values replace the old where they lie.
fn natural_formats(stats: &Stats) -> Vec<Format> {
    if stats.format().is_structured() || stats.nnz() == 0 {
        return vec![stats.format()];
    }
    let mut formats = vec![Format::Csr, Format::Sell, Format::Ell, Format::Hyb, Format::Csr5];
    formats.extend([Format::Dense, Format::Bitmap]);
    formats.extend(stats.is_two_four().then_some(Format::TwoFour));
    formats.extend(stats.structure.blocks.iter().map(|blocks| Format::Bsr(blocks.size)));
    formats.retain(|format| !stats.refused.contains(format));
    formats
}

/// The kernel of the name asked for, or else all whose names contain it: at least one.
pub(crate) fn allowed_kernels(target: &Target, options: &PlanOptions) -> Result<Vec<Kernel>> {
    let mut kernels = target.kernels();
    let Some(name) = &options.kernel else {
        kernels.retain(|kernel| options.unproven_kernels || !kernel.may_hang());
        return Ok(kernels);
    };
    let choices: Vec<_> = kernels.iter().map(|kernel| kernel.name()).collect();
    let part = name.to_ascii_lowercase();
    let is_exact = choices.contains(&part.as_str());
    kernels.retain(
        |kernel| if is_exact { kernel.name() == part } else { kernel.name().contains(&part) },
    );
    if kernels.is_empty() || part.is_empty() {
        let choices = choices.into_iter().map(str::to_owned).collect();
        return Err(Error::UnknownKernel { device: target.name(), name: name.to_owned(), choices });
    }
    // A part such as "2:4" or "mma" is no request for a kernel that might hang.
    if !options.unproven_kernels && kernels.iter().any(|kernel| !kernel.may_hang()) {
        kernels.retain(|kernel| !kernel.may_hang());
    }
    Ok(kernels)
}
