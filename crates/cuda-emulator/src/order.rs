//! The order in which a launch runs its blocks and threads.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
    /// Drawn from this seed.
    Shuffled(u64),
}

impl Order {
    /// The default for a kernel's launch number `launch`. The period is a prime, so that it seldom
    /// falls in step with a test's loops. Ascending hides the most mistakes, so it is not first.
    pub fn for_launch(launch: u64) -> Self {
        match launch % 5 {
            0 => Self::Descending,
            1 => Self::Ascending,
            _ => Self::Shuffled(launch),
        }
    }

    pub fn random_source(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(if let Self::Shuffled(seed) = self { seed } else { 0 })
    }

    /// Arranges ascending `threads` so that popping them gives this order.
    pub fn stack(self, threads: &mut [u32], random: &mut fastrand::Rng) {
        match self {
            Self::Ascending => threads.reverse(),
            Self::Descending => {}
            Self::Shuffled(_) => random.shuffle(threads),
        }
    }

    /// Each of `0..count` once, without storing them.
    pub fn blocks(self, count: u64) -> impl Iterator<Item = u64> {
        let (first, stride) = match self {
            Self::Ascending => (0, 1),
            Self::Descending => (count - 1, count - 1),
            Self::Shuffled(_) => {
                let mut random = self.random_source();
                let mut stride = random.u64(1..=count);
                while greatest_common_divisor(stride, count) != 1 {
                    stride += 1;
                }
                (random.u64(..count), stride)
            }
        };
        std::iter::successors(Some(first), move |block| Some((block + stride) % count))
            .take(count as usize)
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl fmt::Display for Order {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ascending => formatter.write_str("ascending"),
            Self::Descending => formatter.write_str("descending"),
            Self::Shuffled(seed) => seed.fmt(formatter),
        }
    }
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "ascending" => Ok(Self::Ascending),
            "descending" => Ok(Self::Descending),
            _ => (text.parse().map(Self::Shuffled))
                .map_err(|_| format!("an order is ascending, descending or a seed, not `{text}`")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_visits_each_block_once() {
        for (launch, count) in (0..10).flat_map(|launch| (1..40).map(move |count| (launch, count)))
        {
            let mut blocks: Vec<_> = Order::for_launch(launch).blocks(count).collect();
            blocks.sort_unstable();
            assert_eq!(blocks, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn an_order_is_read_back_as_a_fault_prints_it() {
        for order in (0..5).map(Order::for_launch) {
            assert_eq!(order.to_string().parse(), Ok(order));
        }
    }
}
