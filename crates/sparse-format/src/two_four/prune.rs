//! From a dense matrix to 2:4, by choosing what to keep or by finding that nothing is lost.

use tile_layout::AsDense;

use super::masks::{GROUPS_PER_WORD, kept_positions};
use crate::dense::DenseRows;
use crate::element::private::Sealed;
use crate::{Element, FormatError, TwoFour};

impl<T: Element> TwoFour<T> {
    /// Keeps the two largest magnitudes of each group. The lower position wins a tie, -0 equals +0,
    /// and every NaN outranks infinity and ties with other NaNs.
    ///
    /// # Errors
    /// If the columns are not a multiple of 4.
    pub fn prune(dense: &(impl AsDense<T> + ?Sized)) -> Result<Self, FormatError> {
        let mut dense = DenseRows::new(dense.as_dense())?;
        let mut matrix = Self::blank(dense.shape())?;
        for (row, (pairs, words)) in matrix.rows_mut().enumerate() {
            let groups = dense.row(row).as_chunks().0;
            choose(groups, T::magnitude_key, words);
            gather(groups, words, pairs);
        }
        Ok(matrix)
    }

    /// Keeps the two positions of each group that have the highest scores. Scores are compared with
    /// their signs; ties and NaN are as in [`prune`](Self::prune).
    ///
    /// # Errors
    /// If the columns are not a multiple of 4, or the shapes differ.
    pub fn prune_by<S: Element>(
        dense: &(impl AsDense<T> + ?Sized),
        scores: &(impl AsDense<S> + ?Sized),
    ) -> Result<Self, FormatError> {
        let mut dense = DenseRows::new(dense.as_dense())?;
        let mut scores = DenseRows::new(scores.as_dense())?;
        let (expected, found) = (dense.shape(), scores.shape());
        if found != expected {
            return Err(FormatError::WrongShape { what: "scores", expected, found });
        }
        let mut matrix = Self::blank(expected)?;
        for (row, (pairs, words)) in matrix.rows_mut().enumerate() {
            choose(scores.row(row).as_chunks().0, score_key, words);
            gather(dense.row(row).as_chunks().0, words, pairs);
        }
        Ok(matrix)
    }

    /// Packs a matrix that is already 2:4, where -0 counts as zero. A group with fewer than two
    /// non-zeros also keeps its lowest zeros.
    ///
    /// # Errors
    /// If the columns are not a multiple of 4, or a group has more than two non-zeros.
    #[doc(alias = "from_dense")]
    pub fn compress(dense: &(impl AsDense<T> + ?Sized)) -> Result<Self, FormatError> {
        let mut dense = DenseRows::new(dense.as_dense())?;
        let mut matrix = Self::blank(dense.shape())?;
        let zero = T::default().magnitude_key();
        let non_zeros = |group: &[T; 4]| group.iter().filter(|v| v.magnitude_key() != zero).count();
        for (row, (pairs, words)) in matrix.rows_mut().enumerate() {
            let groups = dense.row(row).as_chunks().0;
            if let Some(group) = groups.iter().position(|group| non_zeros(group) > 2) {
                let count = non_zeros(&groups[group]);
                return Err(FormatError::CrowdedGroup { row, group, count });
            }
            choose(groups, T::magnitude_key, words);
            gather(groups, words, pairs);
        }
        Ok(matrix)
    }
}

/// An integer that sorts like the score, with every NaN on top.
#[inline(always)]
fn score_key<S: Element>(score: S) -> i64 {
    let score = if S::DTYPE.is_complex() { score.magnitude() } else { score.to_f64() };
    if score < 0.0 { -score.magnitude_key() } else { score.magnitude_key() }
}

/// Sets a row's mask words to keep the two highest keys of each group.
fn choose<S: Copy, K: Ord + Copy>(groups: &[[S; 4]], key: impl Fn(S) -> K, words: &mut [u32]) {
    let pack = |groups: &[[S; 4]]| {
        let masks = groups.iter().map(|&[a, b, c, d]| top_two([key(a), key(b), key(c), key(d)]));
        masks.enumerate().fold(0, |word, (group, mask)| word | (mask << (4 * group)))
    };
    let (whole, rest) = groups.as_chunks::<GROUPS_PER_WORD>();
    words.iter_mut().zip(whole).for_each(|(word, groups)| *word = pack(groups));
    if let Some(last) = words.get_mut(whole.len()) {
        *last = pack(rest);
    }
}

/// The mask of the positions that beat at least two others. It has no branches, which weights
/// would make unpredictable.
#[inline(always)]
fn top_two<K: Ord + Copy>([a, b, c, d]: [K; 4]) -> u32 {
    let (ab, ac, ad, bc, bd, cd) = (a >= b, a >= c, a >= d, b >= c, b >= d, c >= d);
    let most = |x: bool, y: bool, z: bool| u32::from((x & y) | (z & (x | y)));
    most(ab, ac, ad) | most(!ab, bc, bd) << 1 | most(!ac, !bc, cd) << 2 | most(!ad, !bd, !cd) << 3
}

/// Copies the values that a row's mask words keep.
fn gather<T: Copy>(groups: &[[T; 4]], words: &[u32], pairs: &mut [[T; 2]]) {
    let spans = groups.chunks(GROUPS_PER_WORD).zip(pairs.chunks_mut(GROUPS_PER_WORD));
    for ((groups, pairs), &(mut word)) in spans.zip(words) {
        for (group, pair) in groups.iter().zip(pairs) {
            let [lower, upper] = kept_positions(word);
            *pair = [group[lower], group[upper]];
            word >>= 4;
        }
    }
}
