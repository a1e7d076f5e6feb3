//! Seeded random numbers, for starting points and simulations.

use crate::{MatMut, Real};

/// A small generator (xoshiro128++) that gives the same draws on every processor, and the same
/// up to rounding in `f32` and `f64`. It is not cryptographically secure.
#[derive(Clone, Debug)]
pub struct Random {
    state: [u32; 4],
}

impl Random {
    /// A generator whose draws are fixed by `seed`.
    pub const fn new(seed: u64) -> Self {
        let (low, high) = (mix_seed(seed), mix_seed(!seed));
        Self { state: [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32] }
    }

    /// 32 random bits.
    #[inline]
    pub const fn next_u32(&mut self) -> u32 {
        let [a, b, c, d] = self.state;
        self.state = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), (b ^ d).rotate_left(11)];
        a.wrapping_add(d).rotate_left(7).wrapping_add(a)
    }

    /// A uniform integer below `bound` (at most 2³²), or zero if `bound` is zero.
    #[inline]
    pub const fn sample_index(&mut self, bound: usize) -> usize {
        ((self.next_u32() as u64).wrapping_mul(bound as u64) >> 32) as usize
    }

    /// Uniform on [0, 1), in steps of 2⁻²⁴.
    #[inline]
    pub fn uniform<T: Real>(&mut self) -> T {
        T::from_f32((self.next_u32() >> 8) as f32 / 16_777_216.0)
    }

    /// True with the given probability.
    #[inline]
    pub fn sample_bernoulli(&mut self, probability: f32) -> bool {
        self.uniform::<f32>() < probability
    }

    /// Standard normal, by Marsaglia's polar method.
    pub fn normal<T: Real>(&mut self) -> T {
        // Each attempt succeeds with probability π/4, so 64 failures have probability 10⁻⁴³.
        for _ in 0..64 {
            let x = 2.0 * self.uniform::<f32>() - 1.0;
            let radius_squared = x * x + (2.0 * self.uniform::<f32>() - 1.0).squared();
            if radius_squared < 1.0 && radius_squared > 0.0 {
                return T::from_f32(
                    x * Real::sqrt(-2.0 * Real::ln(radius_squared) / radius_squared),
                );
            }
        }
        T::ZERO
    }

    /// Fills a matrix with standard normal entries.
    pub fn fill_normal<T: Real>(&mut self, mut matrix: MatMut<'_, T>) {
        matrix.iter_rows_mut().flatten().for_each(|entry| *entry = self.normal());
    }

    /// Fills a matrix with entries uniform on [−½, ½): a cheap start for an iteration.
    pub fn fill_centred<T: Real>(&mut self, mut matrix: MatMut<'_, T>) {
        matrix.iter_rows_mut().flatten().for_each(|x| *x = self.uniform::<T>() - T::from_f64(0.5));
    }

    /// Shuffles `items` (Fisher–Yates).
    pub fn shuffle<E>(&mut self, items: &mut [E]) {
        for last in (1..items.len()).rev() {
            if let Ok([a, b]) = items.get_disjoint_mut([last, self.sample_index(last + 1)]) {
                core::mem::swap(a, b);
            }
        }
    }
}

/// The SplitMix64 finaliser: a bijection, so the two halves of the state are never both zero.
const fn mix_seed(seed: u64) -> u64 {
    let z = seed.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}
