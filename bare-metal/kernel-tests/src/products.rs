//! Products and copies in every layout, including empty shapes and partial tiles.

use crate::fill_with_integers;
use thinrank::{Mat, MatMut, Operand, Random, Real, Result, linalg};

/// The Cortex-M0 has 16 KiB of RAM.
const MAX_DIMENSION: usize = if cfg!(target_abi = "eabi") { 16 } else { 40 };
const BUFFER_LEN: usize = (MAX_DIMENSION + 1) * (MAX_DIMENSION + 1);

/// An operand with NaN after each row and at the end, which exposes any out-of-bounds read.
fn generate_padded_operand<'a, T: Real>(
    buffer: &'a mut [T],
    (rows, cols): (usize, usize),
    random: &mut Random,
) -> Result<Operand<'a, T>> {
    let transposed = random.sample_bernoulli(0.5);
    let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
    let stride = cols + random.sample_index(2);
    buffer.fill(T::NAN);
    let mut stored = MatMut::with_stride(buffer, rows, cols, stride)?;
    stored.iter_rows_mut().for_each(|row| fill_with_integers(row, random));
    Ok(if transposed { stored.into_view().t() } else { stored.into_view().into() })
}

pub fn test_products<T: Real>(random: &mut Random) -> Result<()> {
    let [mut a, mut b, mut c, mut initial] = [[T::ZERO; BUFFER_LEN]; 4];
    for case in 0..1500 {
        let limit = if case % 8 == 0 { MAX_DIMENSION } else { 15 };
        let [rows, depth, cols] = [(); 3].map(|()| random.sample_index(limit + 1));
        let a = generate_padded_operand(&mut a, (rows, depth), random)?;
        let b = generate_padded_operand(&mut b, (depth, cols), random)?;
        let alpha = [T::ONE, T::from_f64(-1.5)][random.sample_index(2)];
        let beta = [T::ZERO, T::ONE, T::from_f64(-0.5)][random.sample_index(3)];

        let size = (rows + 1) * (cols + 1);
        fill_with_integers(&mut initial[..size], random);
        let initial = Mat::new(&initial[..size], rows + 1, cols + 1)?;
        let mut c = MatMut::new(&mut c[..size], rows + 1, cols + 1)?;
        c.copy_from(initial)?;
        if beta == T::ZERO {
            c.block_mut(0..rows, 0..cols).fill(T::NAN);
        }
        linalg::gemm(alpha, a, b, beta, c.block_mut(0..rows, 0..cols))?;
        for (i, j) in (0..=rows).flat_map(|i| (0..=cols).map(move |j| (i, j))) {
            let mut expected = initial.at(i, j);
            if i < rows && j < cols {
                let sum: T = (0..depth).map(|k| a.at(i, k) * b.at(k, j)).sum();
                expected = alpha * sum + beta * expected;
            }
            assert_eq!(c.at(i, j), expected, "{rows}×{depth}×{cols} at ({i}, {j})");
        }

        let copied_rows = rows.min(depth);
        c.block_mut(0..copied_rows, 0..cols).copy_from(b.block(0..copied_rows, 0..cols))?;
        assert!((0..copied_rows).all(|i| (0..cols).all(|j| c.at(i, j) == b.at(i, j))));
    }
    Ok(())
}
