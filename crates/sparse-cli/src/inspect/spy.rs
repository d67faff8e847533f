//! A picture of where a matrix has entries.

use std::io;
use std::path::Path;

use sparse_dispatch::CsrPattern;

const LONGEST_SIDE: usize = 1024;
/// A very wide or tall matrix is stretched to this, or it could not be seen.
const SHORTEST_SIDE: usize = 64;
const EMPTY: u8 = 255;
/// The shade of a pixel that covers one entry among a great many positions.
const FAINTEST: f64 = 176.0;

/// Writes a grey PNG: white where there is no entry, and black where entries are densest.
pub fn write(path: &Path, pattern: &CsrPattern) -> Result<(), sparse_io::Error> {
    let (height, width, pixels) = draw(pattern);
    sparse_io::command::write_whole(path, |file| -> io::Result<()> {
        let mut encoder = png::Encoder::new(file, width as u32, height as u32);
        encoder.set_color(png::ColorType::Grayscale);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        Ok(writer.finish()?)
    })
}

/// The height, the width and the pixels. Entries are counted in cells, each of one pixel or more.
fn draw(pattern: &CsrPattern) -> (usize, usize, Vec<u8>) {
    let extents = [pattern.shape().rows(), pattern.shape().cols()].map(|extent| extent.max(1));
    let longest = extents[0].max(extents[1]);
    let [height, width] = extents.map(|extent| match LONGEST_SIDE / longest {
        0 => (extent * LONGEST_SIDE / longest).max(SHORTEST_SIDE),
        zoom => extent * zoom.max(SHORTEST_SIDE.div_ceil(extent)),
    });
    let [rows, cols] = extents;
    let (down, across) = (height.min(rows), width.min(cols));
    let mut counts = vec![0_u32; down * across];
    for (row, _) in pattern.row_lengths().enumerate().filter(|&(_, length)| length > 0) {
        let line = &mut counts[row * down / rows * across..];
        for &col in &pattern.columns()[pattern.row_range(row)] {
            line[col as usize * across / cols] += 1;
        }
    }
    // Cells differ in size by a row or a column, which must not show as stripes.
    let span = |cell: usize, cells: usize, extent: usize| {
        ((cell + 1) * extent).div_ceil(cells) - (cell * extent).div_ceil(cells)
    };
    let density = |cell: usize| {
        let positions = span(cell / across, down, rows) * span(cell % across, across, cols);
        f64::from(counts[cell]) / positions as f64
    };
    let densest = (0..counts.len()).map(density).fold(0.0, f64::max);
    let shade = |pixel: usize| {
        let cell = pixel / width * down / height * across + pixel % width * across / width;
        match counts[cell] {
            0 => EMPTY,
            _ => (FAINTEST * (1.0 - (density(cell) / densest).sqrt())) as u8,
        }
    };
    (height, width, (0..height * width).map(shade).collect())
}

#[cfg(test)]
mod tests {
    use sparse_dispatch::Coo;

    use super::*;

    fn picture(shape: (usize, usize), entries: &[(usize, usize)]) -> (usize, usize, Vec<u8>) {
        let triplets = entries.iter().map(|&(row, col)| (row, col, 1.0_f32));
        draw(Coo::from_triplets(shape, triplets).unwrap().to_csr().unwrap().pattern())
    }

    #[test]
    fn a_small_matrix_gets_a_square_for_each_entry() {
        let (height, width, pixels) = picture((2, 4), &[(1, 2)]);
        assert_eq!((height, width), (512, 1024));
        let is_inside = |pixel: usize| pixel / 1024 >= 256 && (512..768).contains(&(pixel % 1024));
        assert!(
            pixels
                .iter()
                .enumerate()
                .all(|(pixel, &shade)| shade == if is_inside(pixel) { 0 } else { EMPTY })
        );
    }

    #[test]
    fn a_lone_entry_of_a_huge_matrix_shows() {
        let crowd = (0..1000).map(|col| (0, col));
        let entries: Vec<_> = crowd.chain([(2, 1_999_999_999)]).collect();
        let (height, width, pixels) = picture((3, 2_000_000_000), &entries);
        assert_eq!((height, width, pixels[0], pixels[1]), (64, 1024, 0, EMPTY));
        assert!((100..200).contains(&pixels[64 * 1024 - 1]));
    }

    #[test]
    fn an_empty_matrix_is_white() {
        let (height, _, pixels) = picture((0, 5), &[]);
        assert!(height > 0 && pixels.iter().all(|&shade| shade == EMPTY));
    }
}
