//! Which kernel serves each kind of operand.

use sparse_cpu::cost::reads_plain_csr;
use sparse_format::backend::{describe, held};
use sparse_format::{Element, Format};
use tile_layout::{DenseRef, Space};

use crate::cost::{self, Workload};
use crate::decision::SavedRoutes;
use crate::select::{Candidate, Choice, Offer, Operand, allowed_kernels, offers_in};
use crate::{Decision, Kernel, PlanOptions, Stats, Target};

/// A kernel that the plan would hold only for unexpected operands must be this much faster than
/// those it holds anyway, since it may need a copy of the matrix.
const GAIN_TO_ADD: f64 = 1.25;

pub(crate) struct Route {
    pub decision: Decision,
    pub kernel: Kernel,
    /// Into `Routes::formats`.
    pub format_index: usize,
    /// The kernel that would have run, had it been able to address X.
    stands_in_for: Option<Kernel>,
}

/// Indices into `Routes::routes`.
#[derive(Clone, Copy)]
struct RoutePair {
    first: usize,
    /// For an X that the first one's kernel cannot address.
    otherwise: usize,
}

pub(crate) struct Routes {
    routes: Vec<Route>,
    by_kind: Vec<RoutePair>,
    expected: usize,
    formats: Vec<(Format, Vec<Kernel>)>,
}

impl Routes {
    /// Sends the expected kind of X to `main`, and each other kind to the best kernel that needs no
    /// further conversion, unless a saved decision names them.
    pub fn new(mut main: Choice, stats: &Stats, target: &Target, options: &PlanOptions) -> Self {
        let (offer, expected) = (main.offer(), Operand::expected(options));
        let mut all = Self { routes: vec![], by_kind: vec![], expected: 0, formats: vec![] };
        let saved = main.routes.take();
        all.add(main, None);
        let alternatives = alternatives(offer, stats, target, options);
        let is_asked = options.format.is_some() || options.kernel.is_some();
        for operand in Operand::kinds() {
            let operand = Operand { adds_to_y: expected.adds_to_y, ..operand };
            let workload = Workload { stats, target, operand };
            let saved = saved.as_ref().map(|saved| saved[operand.kind()]);
            let first = match saved {
                Some([first, _]) if first == offer => 0,
                Some([first, _]) => all.route_among(&[first], None, &workload, is_asked),
                None if operand.kind() == expected.kind() => 0,
                None => all.route_among(&alternatives, None, &workload, is_asked),
            };
            let (kernel, mut otherwise) = (all.routes[first].kernel, first);
            if !takes_any_operand(kernel) {
                let mut others = match saved {
                    Some([_, stand_in]) => vec![stand_in],
                    None => {
                        let mut kernels = target.kernels();
                        kernels.retain(|&other| share_layout(target, [kernel, other]));
                        offers_in(&[offer.format], stats, &kernels)
                    }
                };
                others.retain(|other| takes_any_operand(other.kernel));
                otherwise = all.route_among(&others, Some(kernel), &workload, false);
            }
            all.by_kind.push(RoutePair { first, otherwise });
        }
        if !offer.kernel.takes(stats.input, expected.layout(stats.shape().cols()), 0) {
            all.expected = all.by_kind[expected.kind()].otherwise;
            // The route may have been made for another kind, and would be stale when given back.
            let Route { decision, kernel, .. } = &mut all.routes[all.expected];
            let (workload, reason) =
                (Workload { stats, target, operand: expected }, decision.reason().to_owned());
            *decision = Decision::new(decision.format(), *kernel, reason, &workload);
        }
        all.routes[all.expected].decision.routes = all.saved();
        all
    }

    fn saved(&self) -> SavedRoutes {
        let name = |route: &Route| (route.decision.format(), route.kernel.name().to_owned());
        SavedRoutes {
            kernels: self.routes.iter().map(name).collect(),
            by_kind: self.by_kind.iter().map(|pair| [pair.first, pair.otherwise]).collect(),
        }
    }

    fn route_among(
        &mut self,
        offers: &[Offer],
        stands_in_for: Option<Kernel>,
        workload: &Workload<'_>,
        is_asked: bool,
    ) -> usize {
        let rank = |&offer: &Offer| {
            let is_held = self.routes.iter().any(|route| route.kernel == offer.kernel);
            let candidate = Candidate::new(offer, workload);
            let seconds = candidate.run_seconds() * if is_held { 1.0 } else { GAIN_TO_ADD };
            (offer, (!candidate.takes_operand, seconds))
        };
        let ranks = offers.iter().map(rank);
        let best = ranks.min_by(|(_, a), (_, b)| a.partial_cmp(b).expect("no cost is NaN"));
        let (offer, _) = best.expect("each format and type has a kernel that takes any operand");
        let key = (offer.kernel, stands_in_for);
        let known = self.routes.iter().position(|route| (route.kernel, route.stands_in_for) == key);
        known.unwrap_or_else(|| {
            let note = match stands_in_for {
                Some(kernel) => {
                    format!("{} cannot address an X of this layout and alignment", kernel.name())
                }
                None if is_asked => "it was asked for".to_owned(),
                None => "this X differs from the expected one".to_owned(),
            };
            let reason = format!("{note}; {}", cost::merit(offer, workload));
            self.add(Choice::new(offer, reason, workload), stands_in_for)
        })
    }

    fn add(
        &mut self,
        Choice { kernel, decision, .. }: Choice,
        stands_in_for: Option<Kernel>,
    ) -> usize {
        // Plain CSR is kept apart from a repacking of it, so that it can be put off.
        let is_with = |(format, kernels): &(Format, Vec<Kernel>)| {
            *format == decision.format() && reads_plain_csr(kernels[0]) == reads_plain_csr(kernel)
        };
        let known = self.formats.iter().position(is_with);
        let format_index = known.unwrap_or_else(|| {
            self.formats.push((decision.format(), Vec::new()));
            self.formats.len() - 1
        });
        let kernels = &mut self.formats[format_index].1;
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
        self.routes.push(Route { decision, kernel, format_index, stands_in_for });
        self.routes.len() - 1
    }

    /// Each format in use, with its kernels. That of the expected operand is first.
    pub fn formats(&self) -> &[(Format, Vec<Kernel>)] {
        &self.formats
    }

    /// That of the first format.
    pub fn main(&self) -> &Route {
        &self.routes[0]
    }

    /// Those of any X of up to this width, where its address does not matter.
    pub fn up_to(&self, width: usize) -> impl Iterator<Item = &Route> {
        let last = Operand::new(width, true).kind();
        self.by_kind[..=last].iter().map(|pair| &self.routes[pair.first])
    }

    pub fn held_bytes(&self) -> usize {
        let decisions = self.routes.iter().map(|route| route.decision.held_bytes());
        held(&self.routes) + held(&self.by_kind) + held(&self.formats) + decisions.sum::<usize>()
    }

    pub fn expected(&self) -> &Route {
        &self.routes[self.expected]
    }

    /// Puts a note in front of each reason.
    pub fn explain(&mut self, note: Option<String>) {
        self.routes.iter_mut().for_each(|route| route.decision.explain(note.as_deref()));
    }

    /// The decision that the routes were made from.
    pub fn main_decision(&mut self) -> &mut Decision {
        &mut self.routes[0].decision
    }

    pub fn get<T: Element, S: Space>(&self, x: DenseRef<'_, T, S>) -> &Route {
        let RoutePair { first, otherwise } = self.by_kind[Operand::of(x.layout()).kind()];
        let is_taken = first == otherwise
            || self.routes[first].kernel.takes(T::DTYPE, x.layout(), x.as_ptr() as usize);
        &self.routes[if is_taken { first } else { otherwise }]
    }
}

pub(super) fn takes_any_operand(kernel: Kernel) -> bool {
    describe(kernel).takes_only.is_none()
}

fn share_layout(target: &Target, kernels: [Kernel; 2]) -> bool {
    match target {
        Target::Cuda(_) => sparse_kernels::cost::share_layout(kernels),
        Target::Cpu { .. } => sparse_cpu::cost::share_layout(kernels),
    }
}

/// What may serve the operands that were not expected.
fn alternatives(main: Offer, stats: &Stats, target: &Target, options: &PlanOptions) -> Vec<Offer> {
    let kernels = allowed_kernels(target, options).expect("the main kernel was one of them");
    let keeps_format = options.format.is_some()
        || options.kernel.is_some()
        || stats.format().is_structured()
        // Each layout would have to take the new values.
        || options.changing_values
        || matches!(main.format, Format::TwoFour | Format::Bitmap)
        // A GPU would need a second copy of the matrix.
        || matches!(target, Target::Cuda(_));
    let format = if keeps_format { main.format } else { Format::Csr };
    let mut offers = offers_in(&[format], stats, &kernels);
    if format != Format::Csr || options.changing_values {
        // The weights are held once.
        offers.retain(|offer| share_layout(target, [main.kernel, offer.kernel]));
    } else {
        let workload = Workload { stats, target, operand: Operand::expected(options) };
        offers.retain(|&offer| !cost::estimate(offer, &workload).converts);
    }
    offers.retain(|&offer| offer != main);
    offers.insert(0, main);
    offers
}
