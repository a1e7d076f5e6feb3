//! The vector kernels, at every length up to several times their unroll factor.

use crate::fill_with_integers;
use thinrank::linalg::vector;
use thinrank::{Random, Real};

const MAX_LEN: usize = 40;

pub fn test_vector_kernels<T: Real>(random: &mut Random) {
    for length in 0..MAX_LEN {
        let (mut all_x, mut y) = ([T::ZERO; MAX_LEN], [T::ZERO; MAX_LEN]);
        fill_with_integers(&mut all_x, random);
        fill_with_integers(&mut y, random);
        let (x, two) = (&all_x[..length], T::from_f64(2.0));
        assert_eq!(vector::dot(x, &y), x.iter().zip(y).map(|(&x, y)| x * y).sum());
        assert_eq!(vector::sum(x), x.iter().copied().sum());
        assert_eq!(vector::max_abs(x), x.iter().fold(T::ZERO, |max, x| x.abs().max(max)));

        // Entries past the shorter slice must be unchanged.
        let expected = |rest: [T; MAX_LEN], map: fn(T, T) -> T| -> [T; MAX_LEN] {
            core::array::from_fn(|i| if i < length { map(x[i], y[i]) } else { rest[i] })
        };
        let mut actual = y;
        vector::add_scaled(two, x, &mut actual);
        assert_eq!(actual, expected(y, |x, y| y + x + x));
        vector::copy_scaled(-T::ONE, x, &mut actual);
        assert_eq!(actual, expected(y, |x, _| -x));
        vector::scale(two, &mut actual[..length]);
        assert_eq!(actual, expected(y, |x, _| -x - x));
        let (mut first, mut second) = (all_x, y);
        vector::rotate(two, T::ONE, &mut first, &mut second[..length]);
        assert_eq!(first, expected(all_x, |x, y| x + x + y));
        assert_eq!(second, expected(y, |x, y| y + y - x));
        for index in 0..length {
            let mut with_nan = y;
            with_nan[index] = T::NAN;
            assert_eq!(vector::max_abs(&with_nan[..length]), T::INFINITY);
        }
    }
}
