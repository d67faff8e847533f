//! Finds the entries of short rows whose next entry is in the next column.

/// A bit for each of some consecutive entries, set if the entry after it has the next column.
#[derive(Default)]
pub(super) struct Adjacent(Vec<u8>);

impl Adjacent {
    /// Returns how many bits it set.
    pub fn mark(&mut self, columns: &[u32]) -> usize {
        let byte = |nine: &[u32]| {
            let steps = nine.iter().zip(&nine[1..]).enumerate();
            steps.fold(0, |byte, (bit, (col, next))| byte | u8::from(col + 1 == *next) << bit)
        };
        let whole = columns.len().saturating_sub(1) / 8;
        self.0.clear();
        self.0.extend((0..whole).map(|index| byte(&columns[8 * index..][..9])));
        self.0.extend((!columns.is_empty()).then(|| byte(&columns[8 * whole..])));
        self.0.extend([0; 8]);
        self.0
            .as_chunks()
            .0
            .iter()
            .map(|&bits| u64::from_ne_bytes(bits).count_ones() as usize)
            .sum()
    }

    /// A bit for the first entry of each pair, taken greedily, in a row of at most `MAX_ROW`.
    pub fn pairs(&self, start: usize, len: usize) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let bytes = self.0[start / 8..].first_chunk().expect("the bits are padded");
        let adjacent = u64::from_le_bytes(*bytes) >> (start % 8) & ((1 << len) - 1) >> 1;
        // The carry clears each run of bits that starts at an even place.
        let even_runs = adjacent & !(adjacent + (adjacent & !(adjacent << 1) & EVEN));
        even_runs & EVEN | adjacent & !even_runs & !EVEN
    }
}

#[cfg(test)]
mod tests {
    use super::super::geometry::MAX_ROW;
    use super::*;

    #[test]
    fn pairs_are_those_of_a_greedy_walk() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut adjacent = Adjacent::default();
        for _ in 0..2000 {
            let mut col = 0;
            let mut next = |_| (col += [1, 1, 2][random.usize(..3)], col).1;
            let columns: Vec<u32> = (0..90).map(&mut next).collect();
            let (start, len) = (random.usize(..30), random.usize(..=MAX_ROW));
            let columns = &columns[..start + len + random.usize(..3)];
            let marked = adjacent.mark(columns);
            assert_eq!(marked, columns.windows(2).filter(|two| two[0] + 1 == two[1]).count());
            let (row, mut expected, mut place) = (&columns[start..start + len], 0, 0);
            while place + 1 < len {
                let is_pair = row[place] + 1 == row[place + 1];
                expected |= u64::from(is_pair) << place;
                place += 1 + usize::from(is_pair);
            }
            assert_eq!(adjacent.pairs(start, len), expected);
        }
    }
}
