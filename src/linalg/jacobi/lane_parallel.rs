//! Jacobi sweeps for small matrices, with one row in each lane of a vector. Row i pairs with row
//! i XOR m in round m, so a round is a few lane shuffles and needs no horizontal sum.

use super::sweep::{MAX_SWEEPS, Rotation, Sweep, min_squared_norm};
use crate::kernel::{MAX_LANES, Simd, outlined};
use crate::linalg::vector::{head, set};
use crate::{MatMut, Real};

/// Returns whether the rows are now orthogonal: false if they exceed the stack buffer, or if a
/// squared norm fell below [`min_squared_norm`].
#[inline(always)]
pub(super) fn orthogonalise<T: Real, S: Simd<T>>(simd: S, rows: &mut MatMut<'_, T>) -> bool {
    // The buffer must be zeroed, so small matrices get a small one.
    match rows.rows().div_ceil(S::LANES).saturating_mul(rows.rows() + 1) {
        ..=17 => with_buffer::<T, S, 17>(simd, rows),
        18..=66 => with_buffer::<T, S, 66>(simd, rows),
        67..=260 => with_buffer::<T, S, 260>(simd, rows),
        _ => false,
    }
}

#[inline(always)]
fn with_buffer<T: Real, S: Simd<T>, const N: usize>(simd: S, rows: &mut MatMut<T>) -> bool {
    outlined!(simd, || sweep_in_buffer(simd, rows, &mut [simd.zero(); N]))
}

/// Transposes `rows` into `vectors`, runs the sweeps there, and transposes the result back.
#[inline(always)]
fn sweep_in_buffer<T: Real, S: Simd<T>>(
    simd: S,
    rows: &mut MatMut<T>,
    vectors: &mut [S::Vector],
) -> bool {
    outlined!(simd, || {
        let size = rows.rows();
        let mut groups = Groups::<T, S> { vectors, size };
        for group in 0..size.div_ceil(S::LANES) {
            for first in (0..size.div_ceil(S::LANES)).map(|block| block * S::LANES) {
                let mut tile = [simd.zero(); MAX_LANES];
                for (lane, vector) in tile.iter_mut().enumerate().take(S::LANES) {
                    if group * S::LANES + lane < size {
                        *vector = simd.load_at(rows.row(group * S::LANES + lane), first);
                    }
                }
                simd.transpose(&mut tile);
                let entries = groups.get(group).1.iter_mut().skip(first);
                entries.zip(head(&tile, S::LANES)).for_each(|(to, from)| *to = *from);
            }
        }
        let converged = groups.run_sweeps(simd);
        for group in 0..size.div_ceil(S::LANES) {
            for first in (0..size.div_ceil(S::LANES)).map(|block| block * S::LANES) {
                let (mut tile, entries) = ([simd.zero(); MAX_LANES], groups.get(group).1);
                for (lane, vector) in tile.iter_mut().enumerate().take(S::LANES) {
                    *vector = entries.get(first + lane).copied().unwrap_or(*vector);
                }
                simd.transpose(&mut tile);
                for (lane, vector) in tile.into_iter().enumerate().take(S::LANES) {
                    if group * S::LANES + lane < size {
                        simd.store_at(rows.row_mut(group * S::LANES + lane), first, vector);
                    }
                }
            }
        }
        converged
    })
}

/// Groups of `LANES` rows. Each is a vector of squared norms, then one vector for each column.
struct Groups<'a, T, S: Simd<T>> {
    vectors: &'a mut [S::Vector],
    size: usize,
}

impl<T: Real, S: Simd<T>> Groups<'_, T, S> {
    #[inline(always)]
    fn range(&self, group: usize) -> core::ops::Range<usize> {
        group * (self.size + 1)..(group + 1) * (self.size + 1)
    }

    #[inline(always)]
    fn get(&mut self, group: usize) -> (&mut [S::Vector], &mut [S::Vector]) {
        let range = self.range(group);
        self.vectors.get_mut(range).and_then(|all| all.split_at_mut_checked(1)).unwrap_or_default()
    }

    #[inline(always)]
    fn run_sweeps(&mut self, simd: S) -> bool {
        let (size, count) = (self.size, self.size.div_ceil(S::LANES));
        for _ in 0..MAX_SWEEPS {
            for group in 0..count {
                let (squared_norms, entries) = self.get(group);
                let norms = dot_partners(simd, entries, entries, 0);
                let underflows = simd.mask_lt(norms, simd.splat(min_squared_norm()));
                if (underflows.trailing_zeros() as usize) < S::LANES.min(size - group * S::LANES) {
                    return false;
                }
                set(squared_norms, 0, norms);
            }
            let mut sweep = Sweep::new(simd, size);
            for round in 1..size.next_power_of_two() {
                for group in 0..count {
                    let (other, bits) = (group ^ (round / S::LANES), round % S::LANES);
                    let (own, partner) = (self.range(group), self.range(other));
                    if group == other {
                        let rows = self.vectors.get_mut(own).unwrap_or_default();
                        rotate_within(simd, rows, bits, &mut sweep);
                    } else if group < other
                        && other < count
                        && let Ok(both) = self.vectors.get_disjoint_mut([own, partner])
                    {
                        rotate_between(simd, both, bits, &mut sweep);
                    }
                }
            }
            if sweep.has_converged(simd) {
                return true;
            }
        }
        false
    }
}

/// The inner product of each row of `x` with its partner in `y`.
#[inline(always)]
fn dot_partners<T: Real, S: Simd<T>>(
    simd: S,
    x: &[S::Vector],
    y: &[S::Vector],
    bits: usize,
) -> S::Vector {
    let mut sums = [simd.zero(); 4];
    let ((x_chunks, x_rest), (y_chunks, y_rest)) =
        (x.as_chunks::<4>(), head(y, x.len()).as_chunks::<4>());
    for (x, y) in x_chunks.iter().zip(y_chunks) {
        for i in 0..4 {
            sums[i] = simd.mul_add(x[i], simd.shuffle_xor(y[i], bits), sums[i]);
        }
    }
    for (&x, &y) in x_rest.iter().zip(y_rest) {
        sums[0] = simd.mul_add(x, simd.shuffle_xor(y, bits), sums[0]);
    }
    simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]))
}

#[inline(always)]
fn rotate_within<T: Real, S: Simd<T>>(
    simd: S,
    group: &mut [S::Vector],
    bits: usize,
    sweep: &mut Sweep<T, S>,
) {
    let [norms, x @ ..] = group else { return };
    let product = dot_partners(simd, x, x, bits);
    let partner_norms = simd.shuffle_xor(*norms, bits);
    let Some(rotation) = sweep.compute_rotation(simd, product, *norms, partner_norms) else {
        return;
    };
    // Partners of equal norm get the same sign, so the higher lane negates the lower one.
    let lanes = simd.load(&core::array::from_fn::<T, MAX_LANES, _>(T::from_usize));
    let [mut sine, mut shift] = [rotation.sine, rotation.shift];
    for signed in [&mut sine, &mut shift] {
        let opposite = simd.sub(simd.zero(), simd.shuffle_xor(*signed, bits));
        *signed = simd.select_lt(lanes, simd.shuffle_xor(lanes, bits), *signed, opposite);
    }
    *norms = simd.add(*norms, shift);
    for x in x {
        *x = simd.mul_add(sine, simd.shuffle_xor(*x, bits), simd.mul(rotation.cosine, *x));
    }
}

#[inline(always)]
fn rotate_between<T: Real, S: Simd<T>>(
    simd: S,
    groups: [&mut [S::Vector]; 2],
    bits: usize,
    sweep: &mut Sweep<T, S>,
) {
    let [[x_norms, x @ ..], [y_norms, y @ ..]] = groups else { return };
    let product = dot_partners(simd, x, y, bits);
    let Some(Rotation { cosine, sine, shift, .. }) =
        sweep.compute_rotation(simd, product, *x_norms, simd.shuffle_xor(*y_norms, bits))
    else {
        return;
    };
    *x_norms = simd.add(*x_norms, shift);
    *y_norms = simd.sub(*y_norms, simd.shuffle_xor(shift, bits));
    for (x, y) in x.iter_mut().zip(y) {
        let partner = simd.shuffle_xor(*y, bits);
        *y = simd.shuffle_xor(simd.neg_mul_add(sine, *x, simd.mul(cosine, partner)), bits);
        *x = simd.mul_add(sine, partner, simd.mul(cosine, *x));
    }
}
