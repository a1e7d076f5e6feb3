//! One-sided Jacobi (Hestenes 1958): plane rotations that make the rows of a matrix orthogonal.

mod lane_parallel;
mod sweep;

use super::householder::{dot, negligible_norm};
use super::vector::{at, head, scale, set};
use crate::kernel::vector::{dot_lanes, dot_on, rotate_on};
use crate::kernel::{MAX_LANES, Simd, SimdKernel};
use crate::{MatMut, Real};
use sweep::{MAX_SWEEPS, Rotation, Sweep, min_squared_norm};

/// Rotates pairs of rows of a square matrix until all are orthogonal.
pub(super) struct JacobiSweeps<'a, 'b, T> {
    pub rows: &'a mut MatMut<'b, T>,
    /// Receives the squared norm of each row.
    pub squared_norms: &'a mut [T],
}

impl<T: Real> SimdKernel<T> for JacobiSweeps<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(mut self, simd: S) {
        let size = self.rows.rows();
        let mut converged =
            size < 2 || (const { S::LANES > 1 } && lane_parallel::orthogonalise(simd, self.rows));
        for sweeps in 0..=MAX_SWEEPS {
            for (squared_norm, row) in self.squared_norms.iter_mut().zip(self.rows.iter_rows_mut())
            {
                *squared_norm = dot(simd, row, row);
                // Rescale a row that is near underflow. The change is far below rounding error.
                if *squared_norm < min_squared_norm() {
                    scale(negligible_norm::<T>() / squared_norm.max(T::MIN_POSITIVE).sqrt(), row);
                    (*squared_norm, converged) = (dot(simd, row, row), false);
                }
            }
            if converged || sweeps == MAX_SWEEPS {
                break;
            }
            let mut sweep = Sweep::new(simd, size);
            if const { S::LANES == 1 } {
                self.sweep_by_rows(simd, &mut sweep);
            } else {
                self.sweep_by_rounds(simd, &mut sweep);
            }
            converged = sweep.has_converged(simd);
        }
    }
}

impl<T: Real> JacobiSweeps<'_, '_, T> {
    /// Row-cyclic ordering, which has the least overhead.
    #[inline(always)]
    fn sweep_by_rows<S: Simd<T>>(&mut self, simd: S, sweep: &mut Sweep<T, S>) {
        let (mut rows, mut squared_norms) = (self.rows.view_mut(), &mut *self.squared_norms);
        while let [first, later_norms @ ..] = squared_norms {
            let (mut top, mut later) = rows.split_rows(1);
            let x = top.row_mut(0);
            for (y, second) in later.iter_rows_mut().zip(&mut *later_norms) {
                let product = simd.splat(dot_on(simd, x, y));
                let rotation =
                    sweep.compute_rotation(simd, product, simd.splat(*first), simd.splat(*second));
                if let Some(Rotation { cosine, sine, shift, .. }) = rotation {
                    *first += simd.sum(shift);
                    *second -= simd.sum(shift);
                    rotate_on(simd, simd.sum(cosine), simd.sum(sine), x, y);
                }
            }
            (rows, squared_norms) = (later, later_norms);
        }
    }

    /// Modulus ordering: a round is the disjoint pairs with the same index sum modulo the size.
    #[inline(always)]
    fn sweep_by_rounds<S: Simd<T>>(&mut self, simd: S, sweep: &mut Sweep<T, S>) {
        let size = self.rows.rows();
        let (mut pairs, mut count) = ([(0, 0); MAX_LANES], 0);
        for round in 1..=size {
            let (low_count, high_count) = (round.div_ceil(2), (size - round) / 2);
            for k in 0..low_count + high_count {
                let pair = if k < low_count {
                    (k, round - k)
                } else {
                    (round + 1 + k - low_count, size - 1 - (k - low_count))
                };
                if pair.0 < pair.1 && pair.1 < size {
                    set(&mut pairs, count, pair);
                    count += 1;
                }
                if count == S::LANES || (k + 1 == low_count + high_count && count > 0) {
                    self.rotate(simd, head(&pairs, count.min(S::LANES)), sweep);
                    count = 0;
                }
            }
        }
    }

    /// Rotates disjoint `pairs` of rows, whose angles are computed in the lanes of one vector.
    #[inline(always)]
    fn rotate<S: Simd<T>>(&mut self, simd: S, pairs: &[(usize, usize)], sweep: &mut Sweep<T, S>) {
        let mut lanes = [[T::ZERO; MAX_LANES]; 3];
        for (lane, &(i, j)) in pairs.iter().enumerate() {
            let product = dot_lanes(simd, self.rows.row(i), self.rows.row(j));
            set(&mut lanes[0], lane, simd.sum(product));
            set(&mut lanes[1], lane, at(self.squared_norms, i));
            set(&mut lanes[2], lane, at(self.squared_norms, j));
        }
        let [product, first, second] =
            [simd.load(&lanes[0]), simd.load(&lanes[1]), simd.load(&lanes[2])];
        let Some(Rotation { cosine, sine, shift, active }) =
            sweep.compute_rotation(simd, product, first, second)
        else {
            return;
        };
        simd.store(&mut lanes[0], cosine);
        simd.store(&mut lanes[1], sine);
        simd.store(&mut lanes[2], shift);
        for (lane, &(i, j)) in pairs.iter().enumerate() {
            if active >> (lane % 32) & 1 == 1 {
                let [x, y] = self.rows.two_rows_mut(i, j);
                rotate_on(simd, at(&lanes[0], lane), at(&lanes[1], lane), x, y);
                set(self.squared_norms, i, at(self.squared_norms, i) + at(&lanes[2], lane));
                set(self.squared_norms, j, at(self.squared_norms, j) - at(&lanes[2], lane));
            }
        }
    }
}
