//! The block stream and the work lists.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparse_format::{BlockStream, Bsr, Coo, CsrPattern, StreamWords, WorkItem};

fn pattern(grid: (usize, usize), blocks: impl IntoIterator<Item = (usize, usize)>) -> CsrPattern {
    let ones = blocks.into_iter().map(|(row, col)| (row, col, 1.0_f32));
    Coo::from_triplets(grid, ones).unwrap().to_csr().unwrap().pattern().clone()
}

#[test]
fn a_stream_lists_only_rows_with_blocks() {
    let stream = BlockStream::new(&pattern((3, 2), [(0, 0), (0, 1), (2, 1)])).unwrap();
    assert_eq!(stream.words(), StreamWords::U16(&[2, 0, 2, 0, 1, 2, 1, 1]));
    let rows =
        stream.rows().map(|row| (row.block_row(), row.blocks(), row.block_columns().collect()));
    assert_eq!(rows.collect::<Vec<_>>(), [(0, 0..2, vec![0, 1]), (2, 2..3, vec![1])]);
    assert_eq!(BlockStream::new(&pattern((3, 2), [])).unwrap().words(), StreamWords::U16(&[0]));
}

#[test]
fn words_widen_only_when_one_does_not_fit() {
    let stream =
        |blocks: &[_]| BlockStream::new(&pattern((70_000, 70_000), blocks.to_vec())).unwrap();
    assert_eq!(stream(&[(0, 65_535)]).words(), StreamWords::U16(&[1, 0, 1, 65_535]));
    assert_eq!(stream(&[(0, 65_536)]).words(), StreamWords::U32(&[1, 0, 1, 65_536]));
    assert_eq!(stream(&[(65_536, 0)]).words(), StreamWords::U32(&[1, 65_536, 1, 0]));
    let full_row: Vec<_> = (0..65_536).map(|col| (0, col)).collect();
    assert!(matches!(stream(&full_row).words(), StreamWords::U32([1, 0, 65_536, ..])));
    let decoded = BlockStream::decode((1, 1), StreamWords::U32(&[1, 0, 1, 0])).unwrap();
    assert_eq!(decoded.words(), StreamWords::U16(&[1, 0, 1, 0]));
}

#[test]
fn decoding_names_each_fault() {
    let cases: [(&[u32], &str); 10] = [
        (&[], "the block stream is cut short after 0 words"),
        (&[1, 0, 2, 0], "the block stream is cut short after 4 words"),
        (&[u32::MAX, 0, 1, 0], "the block stream is cut short after 4 words"),
        (&[1, 0, 1, 0, 0], "expected 4 stream words, but got 5"),
        (&[1, 3, 1, 0], "word 1 of the block stream is block row 3, which must be in 0..3"),
        (
            &[2, 1, 1, 0, 1, 1, 1],
            "word 4 of the block stream is block row 1, which must be in 2..3",
        ),
        (&[1, 0, 1, 4], "word 3 of the block stream is block column 4, which must be in 0..4"),
        (&[1, 0, 2, 1, 0], "word 4 of the block stream is block column 0, which must be in 2..4"),
        (&[1, 0, 2, 1, 1], "word 4 of the block stream is block column 1, which must be in 2..4"),
        (&[1, 2, 0], "the block stream lists block row 2, but gives it no blocks"),
    ];
    for (words, message) in cases {
        let error = BlockStream::decode((3, 4), StreamWords::U32(words)).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn a_stream_and_its_values_make_a_matrix() {
    let stream = BlockStream::decode((2, 2), StreamWords::U16(&[1, 1, 1, 0])).unwrap();
    let matrix =
        |shape, count| Bsr::from_stream(shape, 4, &stream, (1..=count).map(f64::from).collect());
    let dense = matrix((8, 8), 16).unwrap().to_dense().unwrap();
    let row_sums: Vec<f64> = dense.chunks(8).map(|row| row.iter().sum()).collect();
    assert_eq!(row_sums, [0.0, 0.0, 0.0, 0.0, 10.0, 26.0, 42.0, 58.0]);
    assert_eq!(matrix((8, 8), 17).unwrap_err().to_string(), "expected 16 values, but got 17");
    assert_eq!(matrix((9, 8), 16).unwrap_err().to_string(), "expected 3 x 2 blocks, but got 2 x 2");
}

#[test]
fn the_simplest_list_deals_out_columns() {
    let blocks = pattern((3, 2), [(0, 0)]);
    for (width, counts) in [(8, [2, 2, 2, 2, 0, 0]), (16, [3, 3, 3, 3, 3, 1])] {
        let items = WorkItem::simplest(&blocks, width, 6).unwrap();
        assert_eq!(items.iter().map(|item| item.columns().len()).collect::<Vec<_>>(), counts);
        assert!(items.iter().all(|item| item.block_rows() == (0..3)));
    }
    assert!(
        WorkItem::simplest(&blocks, 8, 0).is_err() && WorkItem::balanced(&blocks, 8, 0).is_err()
    );
}

#[test]
fn the_balanced_list_cuts_rows_and_shares_a_heavy_one() {
    let balanced = |blocks: &CsrPattern, width| -> Vec<_> {
        let items = WorkItem::balanced(blocks, width, 4).unwrap();
        items.iter().map(|item| (item.block_rows(), item.columns())).collect()
    };
    let diagonal = pattern((8, 8), (0..8).map(|i| (i, i)));
    assert_eq!(balanced(&diagonal, 1), [(0..2, 0..1), (2..4, 0..1), (4..6, 0..1), (6..8, 0..1)]);
    let arrow = pattern((5, 23), (0..23).map(|col| (0, col)).chain((1..5).map(|i| (i, i))));
    assert_eq!(balanced(&arrow, 6), [(0..1, 0..2), (0..1, 2..4), (0..1, 4..6), (1..5, 0..6)]);
}

fn patterns() -> impl Strategy<Value = CsrPattern> {
    (1..20_usize, 1..20_usize).prop_flat_map(|(rows, cols)| {
        vec((0..rows, 0..cols), 0..40).prop_map(move |blocks| pattern((rows, cols), blocks))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stream_comes_back(blocks in patterns()) {
        let stream = BlockStream::new(&blocks).unwrap();
        prop_assert_eq!(&BlockStream::decode(blocks.shape(), stream.words())?, &stream);
        let matrix = Bsr::from_stream(blocks.shape(), 1, &stream, vec![1.0; stream.block_count()])?;
        prop_assert_eq!(matrix.pattern(), &blocks);
    }

    #[test]
    fn work_covers_the_output_once(blocks in patterns(), width in 0..20_usize, workers in 1..30_usize) {
        for list in [WorkItem::simplest, WorkItem::balanced] {
            let items = list(&blocks, width, workers)?;
            let mut writes = vec![0; blocks.shape().rows() * width];
            for item in &items {
                for row in item.block_rows() {
                    item.columns().for_each(|col| writes[row * width + col] += 1);
                }
            }
            prop_assert!(items.len() <= workers && writes.iter().all(|&count| count == 1));
        }
    }
}
